"""Samples as people have them, brought to the few types that the library reads. It decides what they mean."""

import os
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ._frames import NamedColumn, Table, as_pandas, table_of

Samples = NDArray[Any] | Table
ReadSamples = NDArray[Any] | list[NamedColumn]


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
    if (frame := as_pandas(samples)) is not None:
        _require_rows(frame.shape)
        return frame
    if isinstance(samples, str | os.PathLike):
        raise ValueError("X is a path or a string; nnladder.load_data reads a file's samples")
    array = as_array(samples)
    if array.dtype.names:
        return as_array_or_frame(pd.DataFrame(array))
    _require_rows(array.shape)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biuf" and array.ndim == 2:
        return pd.DataFrame(array.astype(object) if kind == "T" else array)
    if kind not in "biufO":
        raise ValueError(f"X has pictures of {array.dtype}; they must be real numbers")
    if kind == "b" or array.dtype == np.uint8 or (kind in "iu" and array.min() >= 0 and array.max() <= 255):
        return np.require(array, np.uint8, ["C", "A"])
    return np.require(array, np.float32 if size <= (4 if kind == "f" else 2) else np.float64, ["C", "A"])


def samples_of(table: NDArray[Any] | pd.DataFrame, model_names: Callable[[], Collection[str]] | None = None) -> Samples:
    return table_of(table, model_names) if isinstance(table, pd.DataFrame) else table


def _require_rows(shape: tuple[int, ...]) -> None:
    if not 2 <= len(shape) <= 4:
        raise ValueError(
            f"X has shape {shape}, but must be (samples, features), or pictures of 3 or 4 dimensions. Reshape your "
            "data: X.reshape(-1, 1) is one feature, and X[None] is one sample"
        )
    if 0 in shape:
        lacking = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")
