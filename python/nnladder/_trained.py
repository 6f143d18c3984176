"""A trained network with its predictor, which is built at the first use and kept."""

import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from . import _core
from ._inputs import Samples
from ._listener import Listener
from ._settings import settings_of


class Trained:
    def __init__(self, network: _core.Network) -> None:
        self.network = network
        self._kept: tuple[object, _core.Predictor] | None = None

    def __reduce__(self) -> tuple[type, tuple[_core.Network]]:
        return Trained, (self.network,)

    def outputs(self, samples: Samples, machine: Mapping[str, Any]) -> NDArray[Any]:
        """Each sample's probabilities or predicted targets, one sample after another."""
        key, kept = (os.getpid(), dict(machine)), self._kept  # a forked child cannot use its parent's GPU
        if kept is None or kept[0] != key:
            kept = self._kept = key, self.network.predictor(settings_of(machine))
        return kept[1].outputs(samples, Listener())
