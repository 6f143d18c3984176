"""A trained network with its predictor, which is built at the first use and kept."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from . import _core
from ._inputs import samples_of
from ._listener import Listener
from ._settings import checked, settings_of


class Trained:
    def __init__(self, network: _core.Network, order: list[int] | None = None) -> None:
        self.network = network
        self.order = order  # of the network's outputs, if its classes are not sorted
        self._kept: tuple[object, _core.Predictor] | None = None

    def __reduce__(self) -> tuple[type, tuple[_core.Network, list[int] | None]]:
        return Trained, (self.network, self.order)

    def with_views(self, test_augment: str | None, test_flip: bool) -> _core.Network:
        """The network as an estimator with these parameters has it. A flip alone is `test_flip`'s to say."""
        network = self.network
        if test_augment is not None:
            network = network.with_test_augment(checked("test_augment", test_augment))
        elif network.test_augment() == "flip":
            network = network.with_test_augment("none")
        return network.with_test_flip(True) if checked("test_flip", test_flip) else network

    def outputs(
        self, table: NDArray[Any] | pd.DataFrame, reading: _core.Reading, machine: Mapping[str, Any]
    ) -> NDArray[Any]:
        """A row of probabilities or predicted targets for each sample."""
        key, kept = (os.getpid(), dict(machine)), self._kept  # a forked child cannot use its parent's GPU
        if kept is None or kept[0] != key:
            network = self.with_views(machine["test_augment"], machine["test_flip"])
            kept = self._kept = key, network.predictor(settings_of(machine))
        samples = samples_of(table, lambda: [column.name for column in self.network.preprocessing().columns])
        outputs = kept[1].outputs(samples, reading, Listener()).reshape(len(table), -1)
        return outputs if self.order is None else outputs[:, self.order]
