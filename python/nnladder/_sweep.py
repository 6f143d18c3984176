"""Many settings, trained side by side and ranked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from . import _core
from ._estimators import Classifier, Regressor
from ._inputs import as_array_or_frame
from ._listener import Listener
from ._settings import checked, settings_of

_SWEPT = ("model", "batch", "optimizer", "lr", "momentum", "weight_decay")


@dataclass(frozen=True)
class SweepResult:
    """What `sweep` found. A score is the validation accuracy, or minus the mean squared error of the standardized
    targets, so greater is better.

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
) -> SweepResult:
    """Train every combination of the grid's values, as `nnladder sweep` does, and return a SweepResult.

    Parameters
    ----------
    estimator : Classifier or Regressor
        Gives the parameters that the grid does not. It is not changed.
    grid : dict
        Lists of values for any of model, batch, optimizer, lr, momentum and weight_decay.
    folds : int
        Rank by cross-validation. The default is one hold-out: the estimator's `validation`, or else a tenth.
    seeds : int, default=1
        Runs of each combination, counting up from the estimator's `random_state`.
    """
    if not isinstance(estimator, Classifier | Regressor):
        raise ValueError("`estimator` must be a nnladder.Classifier or Regressor; GridSearchCV takes any other")
    request = _grid_of(grid, folds, seeds)
    settings = settings_of(estimator.get_params())
    table = as_array_or_frame(X)
    data, classes = estimator._data_of(table, y)
    found = _core.sweep(data, settings, request, Listener(), bool(estimator.verbose))

    rows = found.ranking
    results: dict[str, Any] = {
        "params": [{name: getattr(row.settings, name) for name in grid} for row in rows],
        "mean_test_score": np.array([row.mean for row in rows], float) * (-1 if classes is None else 1),
        "std_test_score": np.array([row.spread for row in rows], float),
        "rank_test_score": np.arange(1, len(rows) + 1),
        "runs": np.array([row.runs for row in rows]),
        "diverged": np.array([row.diverged for row in rows]),
    }
    chosen, parameters = rows[0].settings, results["params"][0]
    best = clone(estimator).set_params(**parameters, random_state=chosen.random_state, validation=None)
    best.set_params(momentum=chosen.momentum, betas=estimator.betas if chosen.betas else None)  # by its optimizer
    best._fit_to(data, classes, table, chosen)
    return SweepResult(best, parameters, float(results["mean_test_score"][0]), results, found.stage, found.at_once)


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
        setattr(request, name, [checked(name, value) for value in listed])
    return request
