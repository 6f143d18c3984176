"""The command's files: weights, and data in every format that it reads."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._estimators import Classifier, FilePath, Regressor
from ._frames import frame_of
from ._inputs import ReadSamples
from ._listener import Listener
from ._other_formats import read_other_format, write_as_csv
from ._settings import checked, reading_of
from ._targets import classes_named

_MNIST = Path(__file__).parent / "share/nnladder/mnist"

Split = tuple[Any, NDArray[Any]]


def load(path: FilePath) -> Classifier | Regressor:
    """Read weights or a checkpoint that `save` or the command wrote.

    The file knows classes only by name, so `classes_` holds integers or booleans if the names spell such, and strings
    otherwise. Columns are found by name. The file holds no history_.
    """
    network = _core.Network.load(_existing("path", path))
    views, members = network.test_augment(), len(network.shares())
    return (Classifier if network.classes() else Regressor)(
        network.model(),
        ensemble=members if members > 1 else None,
        test_flip=views == "flip",
        test_augment=views if "shift" in views else None,
    )._adopt(network)


def load_data(
    data: FilePath = "mnist",
    *,
    label: str | None = None,
    drop: str | Sequence[str] = (),
    test_data: FilePath | None = None,
    loss: str | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    size: tuple[int, int] | None = None,
) -> tuple[Split, Split]:
    """Read data as `nnladder train` does, and return (x, y), (test_x, test_y).

    Pictures are arrays of N x H x W or N x C x H x W, and a table with a header or with text is a DataFrame. Nothing is
    scaled.

    Parameters
    ----------
    data : path, default="mnist"
        The bundled MNIST; or IDX, CIFAR, CSV or npz data, or a folder with a folder of pictures for each class; or
        a Parquet, Excel or JSON Lines file, which pandas reads.
    label : str
        A table's target column: its name, "first", "last", or its number from 1, such as "3".
    drop : str or sequence of str
        Columns to leave out, named likewise.
    test_data : path
        The default is the test split of `data`, or else a fifth of it.
    loss : {"cross-entropy", "mse"}
        Whether whole numbers are classes or real-valued targets, where that is unclear.
    categorical, numeric, separator, header, decimal, date_order, encoding, size
        What would otherwise be inferred, as the command's flags of these names say it.
    """
    if loss not in (None, "cross-entropy", "mse"):
        raise ValueError(f"`loss` must be 'cross-entropy' or 'mse', not {loss!r}")
    dropped = list(drop) if isinstance(drop, Sequence) and not isinstance(drop, str) else [drop]
    if not all(isinstance(column, str) for column in [*dropped, "" if label is None else label]):
        raise ValueError("`label` and `drop` take strings: a column's name, or its number from 1, such as '3'")
    reading = reading_of(
        categorical=categorical,
        numeric=numeric,
        separator=separator,
        header=header,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        size=size,
    )
    paths = [_data_path("data", data), "" if test_data is None else _data_path("test_data", test_data)]
    with tempfile.TemporaryDirectory() as folder:
        copies = _as_csv_if_needed(paths, Path(folder), reading)
        listener = Listener(dict(zip(copies, paths, strict=True)))
        try:
            training, test = _core.read(copies[0], label or "", copies[1], loss or "", dropped, reading, listener)
        except ValueError as error:
            raise ValueError(listener.renamed(str(error))) from None
    return _split_of(*training), _split_of(*test)


def _as_csv_if_needed(paths: list[str], folder: Path, reading: _core.Reading) -> list[str]:
    """The paths for the library to read. `reading` gains what the files' own types say."""
    frames = [read_other_format(path) for path in paths]
    if (first := frames[0]) is not None:
        reading.categorical += [str(name) for name in first.select_dtypes("category")]
    if all(frame is not None for frame, path in zip(frames, paths, strict=True) if path):
        reading.separator, reading.encoding = ",", ""
        reading.header = True if reading.header is None else reading.header
    return [
        path if frame is None else write_as_csv(frame, folder / f"{number}.csv")
        for number, (frame, path) in enumerate(zip(frames, paths, strict=True))
    ]


def _existing(name: str, path: FilePath) -> str:
    text: str = checked(name, path)
    os.stat(text)  # raises FileNotFoundError and its kin
    return text


def _data_path(name: str, path: FilePath) -> str:
    return os.path.join(".", _existing(name, _MNIST if path == "mnist" else path))


def _split_of(samples: ReadSamples, targets: NDArray[Any], classes: list[str]) -> Split:
    table = frame_of(samples) if isinstance(samples, list) else samples
    if classes:
        return table, classes_named(classes)[targets]
    return table, targets if len(targets) == len(table) else targets.reshape(len(table), -1)
