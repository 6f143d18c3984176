"""Many settings, trained side by side and ranked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, check_cv

from . import _core
from ._estimators import Classifier, Regressor
from ._inputs import as_array_or_frame
from ._listener import Listener
from ._settings import checked, settings_of
from ._targets import has_target, sample_weights

_LISTED = ("model", "batch", "optimizer", "lr", "momentum", "weight_decay")  # these have lists in the library's Grid
_SWEPT = [*dict.fromkeys([*_LISTED, *_core.RECIPE_OPTIONS, "betas"])]
_SWEPT.remove("random_state")
_OF_ONE_OPTIMIZER = ("momentum", "nesterov", "bn_lr_factor", "sgd_lr_factor")
_METRICS = {
    "accuracy": "accuracy",
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "neg_log_loss": "log-loss",
    "neg_root_mean_squared_error": "rmse",
}


@dataclass(frozen=True)
class SweepResult:
    """What `sweep` found. A score is as its `scoring` says, so greater is better.

    Attributes
    ----------
    best_estimator_ : Classifier or Regressor
        The best setting with its best seed, trained again on all the samples.
    best_params_ : dict
    best_score_ : float
    cv_results_ : dict
        Columns for pandas.DataFrame, best first: params, mean_test_score, std_test_score, rank_test_score, runs and
        diverged. The scores leave out the runs that diverged, and a setting with fewer of those ranks higher.
    stage_ : str
    at_once_ : int
        How many runs trained side by side.
    """

    best_estimator_: Classifier | Regressor
    best_params_: dict[str, Any]
    best_score_: float
    cv_results_: dict[str, Any] = field(repr=False)
    stage_: str
    at_once_: int


def sweep(
    estimator: Classifier | Regressor,
    grid: Mapping[str, Iterable[Any]],
    X: Any,
    y: Any,
    *,
    folds: int | None = None,
    seeds: int = 1,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    scoring: str | None = None,
    X_val: Any = None,
    y_val: Any = None,
) -> SweepResult:
    """Train every combination of the grid's values, as `nnladder sweep` does, and return a SweepResult.

    Parameters
    ----------
    estimator : Classifier or Regressor
        Gives the parameters that the grid does not. It is not changed.
    grid : dict
        Lists of values for `model`, and for any parameters of the recipe, such as `lr`, `epochs` or `augment`.
    folds : int
        Rank by cross-validation. The default is one hold-out: the estimator's `validation`, or else a tenth.
    seeds : int, default=1
        Runs of each combination, counting up from the estimator's `random_state`.
    cv : int, splitter or iterable of (train, test) indices
        In place of `folds`, the splits that scikit-learn's cross_val_score would make of it. With `groups`, a number
        stands for GroupKFold.
    groups : array with a value for each sample
        Samples with the same value stay in one fold, or on one side of the hold-out. A splitter gets it too.
    sample_weight : array with a number for each sample
        Its weight in the loss, and in the score of a fold.
    scoring : {"accuracy", "roc_auc", "roc_auc_ovr", "neg_log_loss", "neg_root_mean_squared_error"}
        The default is accuracy, or minus the mean squared error of the standardized targets.
    X_val, y_val
        Samples to rank by, in place of a hold-out or folds.
    """
    if not isinstance(estimator, Classifier | Regressor):
        raise ValueError("`estimator` must be a nnladder.Classifier or Regressor; GridSearchCV takes any other")
    request = _grid_of(grid, folds, seeds)
    if scoring is not None and not (isinstance(scoring, str) and scoring in _METRICS):
        raise ValueError(f"`scoring` must be one of {', '.join(_METRICS)}, not {scoring!r}; GridSearchCV takes any")
    request.metric = _METRICS.get(scoring or "", "")
    settings = settings_of(estimator.get_params())
    table = as_array_or_frame(X)
    data, classes = estimator._all_data_of(table, y, sample_weight, groups, X_val, y_val)
    if cv is not None:
        request.splits = _splits_of(cv, estimator, table, y, groups, sample_weights(sample_weight, len(table)))
    found = _core.sweep(data, settings, request, Listener(), bool(estimator.verbose))

    rows = found.ranking
    is_negated = classes is None if scoring is None else scoring.startswith("neg_")
    results: dict[str, Any] = {
        "params": [{name: _value_of(row.settings, name) for name in grid} for row in rows],
        "mean_test_score": np.array([row.mean for row in rows], float) * (-1 if is_negated else 1),
        "std_test_score": np.array([row.spread for row in rows], float),
        "rank_test_score": np.arange(1, len(rows) + 1),
        "runs": np.array([row.runs for row in rows]),
        "diverged": np.array([row.diverged for row in rows]),
    }
    chosen, parameters = rows[0].settings, results["params"][0]
    best = clone(estimator).set_params(**parameters, random_state=chosen.random_state, validation=None)
    best.set_params(**{name: getattr(chosen, name) for name in _OF_ONE_OPTIMIZER})
    best.set_params(betas=best.betas if chosen.betas else None)
    best._fit_to(data, classes, table, chosen)
    return SweepResult(best, parameters, float(results["mean_test_score"][0]), results, found.stage, found.at_once)


def _value_of(settings: _core.Settings, name: str) -> Any:
    return tuple(settings.betas) or None if name == "betas" else getattr(settings, name)


def _splits_of(
    cv: Any, estimator: Classifier | Regressor, table: Any, y: Any, groups: Any, weights: Any
) -> list[_core.Split]:
    """The library numbers only the samples that have a label, and any weight."""
    targets, classes = estimator._targets_of(y, len(table))
    counts = has_target(targets, classes is not None) & (weights is None or weights > 0)
    if groups is not None and isinstance(cv, Integral):  # scikit-learn's own folds would ignore them
        cv = GroupKFold(cv)
    numbers = np.cumsum(counts) - 1
    splits = [
        _core.Split(*(numbers[rows][counts[rows]].tolist() for rows in map(np.asarray, parts)))
        for parts in check_cv(cv, targets, classifier=is_classifier(estimator)).split(table, targets, groups)
    ]
    if not splits:
        raise ValueError("`cv` gave no splits")
    return splits


def _grid_of(grid: Mapping[str, Iterable[Any]], folds: int | None, seeds: int) -> _core.Grid:
    if not isinstance(grid, Mapping):
        raise ValueError("`grid` must be a dict, such as {'lr': [0.01, 0.1]}")
    request = _core.Grid()
    request.seeds = checked("seeds", seeds)
    if folds is not None:
        request.folds = checked("folds", folds)
    for name, values in grid.items():
        if name not in _SWEPT:
            raise ValueError(f"sweep varies {', '.join(_SWEPT)}, but not {name!r}; GridSearchCV varies any parameter")
        listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
        if not listed:
            raise ValueError(f"grid[{name!r}] must be a list of at least one value, not {values!r}")
        if name in _LISTED:
            setattr(request, name, [checked(name, value) for value in listed])
        else:
            request.others = [*request.others, [settings_of({name: checked(name, value)}) for value in listed]]
    return request
