"""Small neural networks, trained in milliseconds on a GPU or a CPU, as scikit-learn estimators.

>>> import nnladder
>>> (x, y), (test_x, test_y) = nnladder.load_data("mnist")
>>> nnladder.Classifier(model="mlp").fit(x, y).score(test_x, test_y) > 0.97
True
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Classifier", "DivergenceError", "Note", "Regressor", "SweepResult", "load", "load_data", "sweep"]

if TYPE_CHECKING:
    from ._core import DivergenceError
    from ._estimators import Classifier, Regressor
    from ._files import load, load_data
    from ._listener import Note
    from ._sweep import SweepResult, sweep

    __version__: str
else:
    # Importing scikit-learn takes about a second, which the `nnladder` command should not pay.
    _HOMES = {
        "Classifier": "._estimators",
        "DivergenceError": "._core",
        "Note": "._listener",
        "Regressor": "._estimators",
        "SweepResult": "._sweep",
        "__version__": "._core",
        "load": "._files",
        "load_data": "._files",
        "sweep": "._sweep",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'nnladder' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return list(_HOMES)
