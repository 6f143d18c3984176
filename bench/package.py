"""Times the Python package on MNIST, from NumPy arrays to a fitted model, and prints a JSON row for each result.

    python bench/package.py [fit] [sweep] [scikit-learn] [leaks]

docs/python.md has the method.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nnladder
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

Row = dict[str, Any]
Split = tuple[Any, Any]
Entrant = tuple[Row, Callable[..., Any], Split, Split]
SEEDS = range(5)


def as_floats(split: Split) -> Split:
    x, y = split
    return x.reshape(len(x), -1).astype(np.float32) / 255, y


def measure(*entrants: Entrant) -> Iterator[Row]:
    """Each one's median time and mean accuracy. They take turns, so that a busy moment does not fall on one alone."""
    runs: list[list[tuple[float, float, str | None]]] = [[] for _ in entrants]
    for _, make, (x, y), _ in entrants:
        make().fit(x[:2000], y[:2000])  # warms the process up
    for seed in SEEDS:
        for own, (_, make, training, test) in zip(runs, entrants, strict=True):
            time.sleep(0.3)  # for the last one's threads to stop spinning
            start = time.perf_counter()
            model = make(random_state=seed).fit(*training)
            own.append((time.perf_counter() - start, model.score(*test), getattr(model, "stage_", None)))
    for own, (names, *_) in zip(runs, entrants, strict=True):
        seconds, accuracies, stages = zip(*own, strict=True)
        yield names | {
            "seconds": statistics.median(seconds),
            "accuracy": statistics.mean(accuracies),
            "stage": stages[0],
        }


def fit(training: Split, test: Split) -> Iterator[Row]:
    settings: list[Row] = [{"model": "mlp"}, {"model": "cnn", "epochs": 1}, {"model": "cnn"}]
    for setting in settings:
        yield from measure((setting, partial(nnladder.Classifier, **setting), training, test))


def sweep(training: Split, _: Split) -> Iterator[Row]:
    grid: Row = {"lr": np.geomspace(0.02, 0.4, 8), "momentum": [0.8, 0.9], "weight_decay": [0, 1e-4]}
    nnladder.Classifier().fit(*training)
    start = time.perf_counter()
    found = nnladder.sweep(nnladder.Classifier(), grid, *training, folds=5)
    seconds = time.perf_counter() - start
    runs = int(found.cv_results_["runs"].sum())
    yield {"runs": runs, "seconds": seconds, "accuracy": found.best_score_, "stage": found.stage_}


def scikit_learn(training: Split, test: Split) -> Iterator[Row]:
    """It gets float32, on which it is fastest, and neither its default penalty nor Nesterov's momentum."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    floats = as_floats(training), as_floats(test)
    for optimizer, lr, momentum in [("sgd", 0.05, 0.9), ("adam", 0.001, 0)]:
        shared: Row = {"momentum": momentum}
        theirs = {"solver": optimizer, "learning_rate_init": lr, "alpha": 0, "nesterovs_momentum": False}
        peer = partial(MLPClassifier, (128,), batch_size=128, max_iter=5, **shared, **theirs)
        ours: Row = {"optimizer": optimizer, "lr": lr, "stage": "v1"}
        own = partial(nnladder.Classifier, "dense128,relu,dense10", batch=128, epochs=5, **shared, **ours)
        yield from measure(
            ({"optimizer": optimizer, "by": "scikit-learn", "input": "float32"}, peer, *floats),
            ({"optimizer": optimizer, "by": "nnladder", "input": "float32"}, own, *floats),
            ({"optimizer": optimizer, "by": "nnladder", "input": "uint8"}, own, training, test),
        )


def memory_in_use(on_gpu: bool) -> Row:
    gc.collect()
    host = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return {
        "host_mib": host >> 20,
        "gpu_mib": sum(map(int, subprocess.check_output(query).split())) if on_gpu else None,
    }


def leaks(training: Split, _: Split) -> Iterator[Row]:
    x, y = training[0][:1000], training[1][:1000]
    for done in range(1, 1101):
        model = nnladder.Classifier("cnn" if done % 10 == 0 else "mlp", epochs=1).fit(x, y)
        model.predict(x[:100])
        if done in (100, 600, 1100):
            yield {"fits": done} | memory_in_use(not model.stage_.startswith("v1."))


def main() -> None:
    benchmarks = {"fit": fit, "sweep": sweep, "scikit-learn": scikit_learn, "leaks": leaks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="which to run (default: all)")
    names = parser.parse_args().names or list(benchmarks)
    if unknown := set(names) - set(benchmarks):
        parser.error(f"there is no benchmark called {', '.join(unknown)}")
    training, test = nnladder.load_data("mnist")
    for name in names:
        for row in benchmarks[name](training, test):
            print(json.dumps({"benchmark": name} | row), flush=True)


if __name__ == "__main__":
    main()
