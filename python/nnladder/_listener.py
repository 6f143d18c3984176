"""Where the library's notes and progress go."""

import inspect
import logging
import os
import re
import sys
import warnings
from collections.abc import Mapping

from . import _core

_LOG = logging.getLogger("nnladder")
_PASSED_OVER = re.compile(r"; using v\d\.\w+$")


class Note(UserWarning):
    """Something that nnladder decided about the data or the recipe, and that may not be what you meant."""


def scores_of(epoch: _core.Epoch) -> dict[str, float]:
    scores = {}
    for prefix, part in (("", epoch.training), ("validation_", epoch.validation)):
        if part is not None:
            scores[prefix + "loss"] = part.loss
            if part.accuracy is not None:
                scores[prefix + "accuracy"] = part.accuracy
    return scores | {"seconds": epoch.seconds}


def scores_of_evaluation(evaluation: _core.Evaluation) -> dict[str, float]:
    scores = evaluation.scores
    every = {"loss": scores.loss, "accuracy": scores.accuracy, "auc": evaluation.auc, "rmse": evaluation.rmse}
    return {name: value for name, value in every.items() if value is not None}


def facts_of(part: _core.Part) -> dict[str, object]:
    names = "model", "lr", "weight_decay", "epochs", "best_epoch", "diverged", "share"
    return {name: getattr(part, name) for name in names} | {"loss": part.held_out and part.held_out.loss}


def _level_of_the_caller() -> int:
    level, frame = 0, inspect.currentframe()
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    return level


class Listener:
    """Hears of one call, on the thread that made it."""

    def __init__(self, originals: Mapping[str, str] | None = None) -> None:
        self._originals = originals or {}  # the user's path for each temporary copy
        self._epochs = 0
        self._has_parts = False
        self._shown = 0  # characters of a line that the next one overwrites

    def renamed(self, text: str) -> str:
        for copy, original in self._originals.items():
            text = text.replace(copy, original)
        return text

    def note(self, text: str) -> None:
        if _PASSED_OVER.search(text):  # a faster stage, which changes no result
            _LOG.info("%s", text)
        else:
            warnings.warn(self.renamed(text), Note, stacklevel=_level_of_the_caller())

    def progress(self, epoch: int, epochs: int, steps_done: int, steps: int) -> None:
        self._epochs = epochs
        if 0 < steps_done < steps:
            self._show(f"epoch {epoch + 1}/{epochs}: step {steps_done}/{steps}", stays=False)

    def end_epoch(self, number: int, epoch: _core.Epoch) -> None:
        if self._has_parts:  # which were shown in place of the epochs
            return
        scores = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in scores_of(epoch).items())
        self._show(f"epoch {number + 1}/{self._epochs}: {scores}", stays=True)

    def end_part(self, number: int, parts: int, part: _core.Part) -> None:
        self._has_parts = True
        result = "diverged" if part.held_out is None else f"held-out loss {part.held_out.loss:.4g}"
        self._show(f"part {number + 1}/{parts}: {result}, {part.model}", stays=True)

    def end_run(self, done: int, runs: int) -> None:
        self._show(f"run {done}/{runs}", stays=done == runs)

    def _show(self, line: str, stays: bool) -> None:
        print(line.ljust(self._shown), end="\n" if stays else "\r", file=sys.stderr, flush=True)
        self._shown = 0 if stays else len(line)
