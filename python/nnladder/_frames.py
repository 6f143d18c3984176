"""Data frames to and from the library's typed columns. Types are passed on; the library decides what they mean."""

import numbers
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Kind = Literal["numbers", "dates", "text", "categories"]
Column = tuple[Kind, NDArray[Any], list[str] | None]  # numbers, or else codes with their words
NamedColumn = tuple[str, Kind, NDArray[Any], list[str] | None]

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date"}
_DURATIONS = {"timedelta", "timedelta64"}


class Table(NamedTuple):
    """Plain numbers cross in one piece, since a frame takes far longer to give a column than a cell."""

    names: list[str]
    numbers: NDArray[np.float32 | np.float64]  # [row][column], of the columns that are not among the others
    others: dict[int, Column]  # by place


def spelled(value: object) -> str:
    """A label or a category as a file would have it, where 3.0 is 3."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def as_pandas(samples: Any) -> pd.DataFrame | None:
    """A frame of any library that narwhals knows, with its types; or None if it is no frame."""
    if isinstance(samples, pd.DataFrame):
        return samples
    frame = nw.from_native(samples, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    schema = frame.schema
    plain_kinds = {kind for kind in {type(one) for one in schema.values()} if kind.is_float() or kind.is_integer()}
    others = [name for name, kind in schema.items() if type(kind) not in plain_kinds]
    if not others:
        return pd.DataFrame(frame.to_numpy(), columns=pd.Index(list(schema), object), copy=False)
    parts = [_series_of(frame[name]) for name in others]
    if len(others) < len(schema):
        plain = frame.drop(others)
        parts.append(pd.DataFrame(plain.to_numpy(), columns=plain.columns, copy=False))
    return pd.concat(parts, axis=1)[frame.columns]


def table_of(frame: pd.DataFrame, model_names: Callable[[], Collection[str]] | None = None) -> Table:
    """`model_names` gives the columns that a trained network reads."""
    kinds = frame.dtypes.tolist()
    plain_kinds = {kind for kind in set(kinds) if isinstance(kind, np.dtype) and kind.kind in "biuf"}
    others = {place: _column_of(frame.iloc[:, place]) for place, kind in enumerate(kinds) if kind not in plain_kinds}
    plain = frame.iloc[:, np.delete(np.arange(len(kinds)), list(others))] if others else frame
    numbers = plain.to_numpy(np.float32 if plain_kinds == {np.dtype(np.float32)} else np.float64)  # often a view
    return Table(_names_of(frame, model_names), np.require(numbers, requirements="A"), others)


def frame_of(columns: list[NamedColumn]) -> NDArray[Any] | pd.DataFrame:
    """The reverse of table_of. Columns of numbers without names become an array."""
    if all(not name and kind == "numbers" for name, kind, _, _ in columns):
        return np.column_stack([values for _, _, values, _ in columns])
    return pd.DataFrame({column[0] or place: _cells_of(*column[1:]) for place, column in enumerate(columns)})


def _series_of(column: nw.Series[Any]) -> pd.Series:
    if isinstance(column.dtype, nw.Categorical | nw.Enum):
        return pd.Series(column.cast(nw.String).to_numpy(), name=column.name, dtype="category")
    is_nested = isinstance(column.dtype, nw.List | nw.Array | nw.Struct)
    return pd.Series(column.to_list() if is_nested else column.to_numpy(), name=column.name)


def _names_of(frame: pd.DataFrame, model_names: Callable[[], Collection[str]] | None) -> list[str]:
    labels = frame.columns.tolist()
    if frame.columns.inferred_type == "string":
        return labels
    # Numbers, such as wavelengths, are names too, unless they only count the columns or the model has other names.
    if all(isinstance(label, numbers.Real) for label in labels) and labels != list(range(len(labels))):
        names = [str(label) for label in labels]
        if model_names is None or set(model_names()) <= set(names):
            return names
    return [""] * len(labels)


def _column_of(cells: pd.Series) -> Column:
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if is_categorical and not pd.api.types.is_bool_dtype(cells.cat.categories):
        return "categories", cells.cat.codes.to_numpy(np.int32), [spelled(word) for word in cells.cat.categories]
    if is_categorical or cells.dtype == object:
        cells = cells.astype(object).where(cells.notna(), None)
    kind = pd.api.types.infer_dtype(cells, skipna=True)
    if kind == "complex":
        raise ValueError("Complex data not supported: give the real and imaginary parts as features of their own")
    if kind in _DATES:
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if kind in _DATES | _DURATIONS:
        cells = pd.to_timedelta(cells).dt.total_seconds()
    if kind in _NUMBERS | _DATES | _DURATIONS:
        values = np.ascontiguousarray(cells.to_numpy(float, na_value=np.nan))
        return "dates" if kind in _DATES else "numbers", values, None
    if kind != "string" and any(isinstance(cell, list | np.ndarray) for cell in cells):
        raise ValueError(f"column {cells.name!r} holds a list in a cell; give each number a column of its own")
    codes, words = pd.factorize(cells if kind == "string" else cells.map(spelled, na_action="ignore"))
    return "text", codes.astype(np.int32), list(words)


def _cells_of(kind: Kind, values: NDArray[Any], words: list[str] | None) -> Any:
    if kind == "dates":
        return np.datetime64(0, "us") + np.round(values * 1e6).astype("timedelta64[us]")
    return values if words is None else pd.Categorical.from_codes(values, pd.Index(words, dtype=object))
