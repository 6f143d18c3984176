#!/usr/bin/env python3
"""Times JAX training many `mlp` runs at once with vmap: momentum SGD, BF16, batch 128, a rate for each.

`shared` gives all runs the same batches, which makes the first layer one large GEMM; `own` gives each its own order.
The upload, the compilation and any scoring stay outside the timing.

    vmap_sweep.py DATA_DIR RUNS
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from peers import read_split

BATCH = 128


def loss_of(params: Any, x: jax.Array, y: jax.Array) -> Any:
    w1, b1, w2, b2 = (p.astype(jnp.bfloat16) for p in params)
    logits = (jax.nn.relu(x @ w1 + b1) @ w2 + b2).astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def epoch(params: Any, rate: jax.Array, key: jax.Array, images: jax.Array, labels: jax.Array) -> Any:
    def step(state: Any, rows: jax.Array) -> tuple[Any, None]:
        gradient = jax.grad(loss_of)(state[0], images[rows], labels[rows])
        velocity = [0.9 * v + g for v, g in zip(state[1], gradient, strict=True)]
        return ([p - rate * v for p, v in zip(state[0], velocity, strict=True)], velocity), None

    steps = len(images) // BATCH
    order = jax.random.permutation(key, len(images))[: steps * BATCH].reshape(steps, BATCH)
    return jax.lax.scan(step, (params, [0 * p for p in params]), order, unroll=4)[0][0]


def main() -> None:
    pixels, answers = read_split(Path(sys.argv[1]), "train")
    images, labels, runs = jnp.asarray(pixels, jnp.bfloat16), jnp.asarray(answers), int(sys.argv[2])
    key = jax.random.key(0)
    start = [jax.random.normal(key, (runs, *shape)) * 0.03 for shape in ((784, 128), (128,), (128, 10), (10,))]
    for batches, keys, axis in (("shared", key, None), ("own", jax.random.split(key, runs), 0)):
        run, seconds = jax.jit(jax.vmap(epoch, (0, 0, axis, None, None))), []
        for _ in range(4):
            began = time.perf_counter()
            jax.block_until_ready(run(start, jnp.linspace(0.01, 0.1, runs), keys, images, labels))
            seconds.append(time.perf_counter() - began)
        print(json.dumps({"batches": batches, "step_us": min(seconds) * 1e6 / (len(images) // BATCH) / runs}))


if __name__ == "__main__":
    main()
