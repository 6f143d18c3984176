"""Labels and real-valued targets. The library knows a class by its name, as the command's files do."""

import numbers
import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from ._frames import spelled
from ._inputs import as_array


def name_of(y: Any) -> str:
    """That of a series, or those of a frame's columns."""
    names = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return ",".join(names) if all(isinstance(name, str) for name in names) else ""


def encode_labels(y: Any, samples: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The classes in sorted order, and each sample's index among them, which is -1 if it has no label."""
    labels = column_or_1d(_one_for_each(y, samples), warn=True)
    if labels.dtype.kind == "f":
        labels = np.where(np.isinf(labels), np.nan, labels)
    codes, distinct = pd.factorize(
        labels.astype(object if labels.dtype.kind == "T" else labels.dtype.newbyteorder("="), copy=False)
    )
    if len(distinct) == 0:
        raise ValueError("the label is missing, NaN or infinite in every row")
    examples = np.empty(len(distinct), np.intp)
    examples[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
    classes = labels[examples]
    are_numbers = all(isinstance(label, numbers.Real | np.bool_) for label in classes)
    if are_numbers and any(label % 1 != 0 for label in classes if not isinstance(label, np.bool_)):
        raise ValueError("Unknown label type: continuous. y holds fractions; use nnladder.Regressor to predict them")
    if are_numbers and classes.dtype == object:
        classes = np.array(classes.tolist())
    order = sorted_order(classes)
    return classes[order], np.append(np.argsort(order), -1).astype(np.int32)[codes]


def sorted_order(classes: NDArray[Any]) -> NDArray[np.intp]:
    return np.argsort(classes if classes.dtype != object else [spelled(label) for label in classes])


def real_targets(y: Any, samples: int) -> NDArray[np.float64]:
    return check_array(
        _one_for_each(y, samples), dtype=np.float64, ensure_all_finite=False, order="C", ensure_2d=False, input_name="y"
    )


def encode_groups(groups: Any, samples: int) -> NDArray[np.int32] | None:
    if groups is None:
        return None
    values = as_array(groups)
    if values.shape != (samples,):
        raise ValueError(f"`groups` must have one value for each of the {samples} samples, not {values.shape}")
    codes: NDArray[np.int32] = pd.factorize(values)[0].astype(np.int32)
    if (codes < 0).any():
        raise ValueError(f"`groups` has a gap at sample {codes.argmin()}, but each sample needs a group")
    return codes


def sample_weights(weights: Any, samples: int) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    values = np.full(samples, weights) if isinstance(weights, numbers.Real) else as_array(weights)
    if values.shape != (samples,):
        raise ValueError(f"`sample_weight` must have one number for each of the {samples} samples, not {values.shape}")
    return check_array(values, dtype=np.float64, order="C", ensure_2d=False, input_name="sample_weight")


def has_target(targets: NDArray[Any], are_labels: bool) -> NDArray[np.bool_]:
    return targets >= 0 if are_labels else np.asarray(np.isfinite(targets).reshape(len(targets), -1).all(axis=1))


def classes_named(names: list[str], known: NDArray[Any] | None = None) -> NDArray[Any]:
    """Of the known labels, if those are all there; else integers or booleans, if the names spell such."""
    if known is not None:
        places = {spelled(label): place for place, label in enumerate(known)}
        if all(name in places for name in names):
            return known[[places[name] for name in names]]
        if known.dtype.kind in "UOT":
            return np.array(names)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array([int(name) for name in names])
    if set(names) <= {"False", "True"}:
        return np.array([name == "True" for name in names])
    return np.array(names)


def _one_for_each(y: Any, samples: int) -> NDArray[Any]:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    targets = as_array(y)
    if targets.shape[:1] != (samples,):
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {samples}, and y is {targets.shape}")
    return targets
