"""An estimator's parameters, checked for their types. The library checks their values."""

import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from . import _core
from ._frames import spelled


def _whole(value: Any, below: int = 2**31) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 0 <= int(value) < below:
        raise TypeError(f"a whole number from 0 to {below - 1}")
    return int(value)


def _real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError("a number")
    return float(value)


def _reals(value: Any) -> list[float]:
    try:
        return np.asarray(value, float).ravel().tolist()
    except (TypeError, ValueError):
        raise TypeError("a sequence of numbers") from None


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError("a string that is not empty")
    return value


def _columns(value: Any) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("one or more strings, each a column's name, or its number from 1, such as '3'")
    return names


def _size(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else _text(value)


def _truth(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError("True or False")
    return bool(value)


def _path(value: Any) -> str:
    if not isinstance(value, str | bytes | os.PathLike) or not os.fspath(value) or "\0" in os.fsdecode(value):
        raise TypeError("a path")
    return os.fsdecode(value)


def _class_weights(value: Any) -> str:
    try:
        if isinstance(value, Mapping):
            return ",".join(f"{spelled(label)}={_real(weight)}" for label, weight in value.items()) or "none"
        return _text(value)
    except TypeError:
        raise TypeError("'balanced', 'none', or a dict from labels to numbers") from None


def _seed(value: Any) -> int:
    if value is None or isinstance(value, np.random.RandomState):
        return int(check_random_state(value).randint(2**31))
    return _whole(value, 2**64)


_OF_TYPE: dict[str, Callable[[Any], Any]] = {"str": _text, "int": _whole, "float": _real, "bool": _truth}
_KINDS: dict[str, Callable[[Any], Any]] = {
    **{name: _OF_TYPE[kind] for name, kind in _core.RECIPE_OPTIONS.items()},
    **dict.fromkeys(["model", "stage", "precision", "test_augment"], _text),
    **dict.fromkeys(["limit", "validation", "patience", "ensemble", "threads", "device", "folds", "seeds"], _whole),
    **dict.fromkeys(["betas", "normalize"], _reals),
    **dict.fromkeys(["weights", "checkpoint", "resume", "path", "data", "test_data"], _path),
    **dict.fromkeys(["test_flip", "header", "tune"], _truth),
    **dict.fromkeys(["categorical", "numeric"], _columns),
    **dict.fromkeys(["decimal", "date_order", "separator", "encoding"], _text),
    "class_weights": _class_weights,
    "time_limit": _real,
    "size": _size,
    "random_state": _seed,
}


OF_READING = ("categorical", "numeric", "decimal", "date_order")  # an estimator's parameters that are no settings


def checked(name: str, value: object) -> Any:
    """The value as the library takes it."""
    try:
        return _KINDS[name](value)
    except TypeError as wanted:
        raise ValueError(f"`{name}` must be {wanted}, not {value!r}") from None


def reading_of(**parameters: Any) -> _core.Reading:
    reading = _core.Reading()
    for name, value in parameters.items():
        if value is not None:
            setattr(reading, name, checked(name, value))
    return reading


def settings_of(parameters: Mapping[str, Any]) -> _core.Settings:
    settings = _core.Settings()
    for name, value in parameters.items():
        if name == "validation" and isinstance(value, float | np.floating) and 0 < value < 1:
            settings.validation_fraction = float(value)
        elif name not in ("verbose", *OF_READING) and (value is not None or name == "random_state"):
            setattr(settings, name, checked(name, value))
    return settings
