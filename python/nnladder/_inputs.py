"""Samples as people have them, brought to the few types that the library reads. It decides what they mean."""

import os
import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

# A name; numbers, or else codes with their words; and whether those are declared to be categories.
Column = tuple[str, NDArray[Any], list[str] | None, bool]
Samples = NDArray[Any] | list[Column]

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date"}
_DURATIONS = {"timedelta", "timedelta64"}


def spelled(value: object) -> str:
    """A label or a category as a file would have it, where 3.0 is 3."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def as_array(values: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    if sparse.issparse(values):
        return values.toarray()
    if np.ma.is_masked(values):
        return values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        cells = np.asarray(values, dtype=object)  # NumPy would spell any numbers and gaps among the text
        return array if pd.api.types.infer_dtype(cells.ravel(), skipna=False) in ("string", "bytes") else cells
    return array


def as_array_or_frame(samples: Any) -> NDArray[Any] | pd.DataFrame:
    """A contiguous array of bytes, floats or doubles, which is the caller's own if it can be; or else a table."""
    if isinstance(samples, pd.DataFrame):
        _require_rows(samples.shape)
        return samples
    if isinstance(samples, str | os.PathLike):
        raise ValueError("X is a path or a string; nnladder.load_data reads a file's samples")
    array = as_array(samples)
    if array.dtype.names:
        return as_array_or_frame(pd.DataFrame(array))
    _require_rows(array.shape)
    if all(isinstance(name, str) for name in getattr(samples, "columns", [None])):  # another library's frame
        return pd.DataFrame(array, columns=list(samples.columns))
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biuf" and array.ndim == 2:
        return pd.DataFrame(array)
    if kind not in "biufO":
        raise ValueError(f"X has pictures of {array.dtype}; they must be real numbers")
    if kind == "b" or array.dtype == np.uint8 or (kind in "iu" and array.min() >= 0 and array.max() <= 255):
        return np.require(array, np.uint8, ["C", "A"])
    return np.require(array, np.float32 if size <= (4 if kind == "f" else 2) else np.float64, ["C", "A"])


def samples_of(table: NDArray[Any] | pd.DataFrame) -> Samples:
    if not isinstance(table, pd.DataFrame):
        return table
    is_named = all(isinstance(name, str) for name in table.columns)
    return [_column_of(str(name) if is_named else "", cells) for name, cells in table.items()]


def table_of(samples: Samples) -> NDArray[Any] | pd.DataFrame:
    """The reverse of samples_of. Columns of numbers without names become an array."""
    if not isinstance(samples, list):
        return samples
    if all(not name and words is None for name, _, words, _ in samples):
        return np.column_stack([values for _, values, _, _ in samples])
    return pd.DataFrame(
        {
            name or place: values if words is None else pd.Categorical.from_codes(values, pd.Index(words, dtype=object))
            for place, (name, values, words, _) in enumerate(samples)
        }
    )


def _require_rows(shape: tuple[int, ...]) -> None:
    if not 2 <= len(shape) <= 4:
        raise ValueError(
            f"X has shape {shape}, but must be (samples, features), or pictures of 3 or 4 dimensions. Reshape your "
            "data: X.reshape(-1, 1) is one feature, and X[None] is one sample"
        )
    if 0 in shape:
        lacking = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def _column_of(name: str, cells: pd.Series) -> Column:
    is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if is_categorical and not pd.api.types.is_bool_dtype(cells.cat.categories):
        return name, cells.cat.codes.to_numpy(np.int32), [spelled(word) for word in cells.cat.categories], True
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
        return name, np.ascontiguousarray(cells.to_numpy(float, na_value=np.nan)), None, False
    if kind != "string" and any(isinstance(cell, list | np.ndarray) for cell in cells):
        raise ValueError(f"column {cells.name!r} holds a list in a cell; give each number a column of its own")
    codes, words = pd.factorize(cells if kind == "string" else cells.map(spelled, na_action="ignore"))
    return name, codes.astype(np.int32), list(words), False
