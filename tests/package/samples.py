"""Small seeded data for the package's tests."""

import os
import subprocess
import sys
import textwrap
import unittest
import warnings

import nnladder
import numpy as np
import pandas as pd

EXACT = {"stage": "v1", "threads": 1}  # for comparisons to the bit, which also hold on a machine with a GPU


class Quiet(unittest.TestCase):
    """A note that a test does not expect fails it."""

    def setUp(self):
        super().setUp()
        catcher = warnings.catch_warnings()
        catcher.__enter__()
        self.addCleanup(catcher.__exit__, None, None, None)
        warnings.simplefilter("error", nnladder.Note)
        warnings.filterwarnings("ignore", "FP16 overflowed")  # on a GPU, where a test's rate is too high on purpose


def points(count=150, seed=0):
    """Three clouds far from the origin."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % 3
    return random.normal(size=(count, 4)) + 100 + 6 * np.eye(4)[y], y


def pictures(count=120, shape=(3, 10, 12), seed=0):
    """Noise with a bright bar in the last channel, whose row is the class."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % 3
    x = random.integers(0, 100, (count, *shape), dtype=np.uint8)
    x[np.arange(count), -1, 1 + 2 * y] += 150
    return x, y


def passengers(count=300, seed=0):
    """Each column but the fare decides the label of some rows."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": np.where(random.random(count) < 0.2, np.nan, random.choice([8.5, 30, 60], count)),
            "port": random.choice(np.array(["Cobh", "Calais", "Cádiz", None]), count),
            "deck": pd.Categorical(random.choice([1, 2, 3], count)),
            "fare": random.normal(50, 10, count).round(2),
        }
    )
    saved = frame.age.isna() | (frame.age < 10) | (frame.port == "Cádiz") | (frame.deck == 1)
    return frame, pd.Series(np.where(saved, "saved", "lost"), name="fate")


def in_new_python(code, *arguments, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | variables)
