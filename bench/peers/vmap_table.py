"""Times JAX training many MLPs on one table at once, with vmap, and prints a JSON row for each shape.

    vmap_table.py RUNS SHAPE...        a shape is its widths, from inputs to outputs: 64,128,128,2

The recipe is AdamW with FP16 operands, at batch 256, and each run has its own batches. The table is random, since its
values do not change the time. The upload and the compilation stay outside the timing.
"""

import itertools
import json
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import optax

ROWS, BATCH = 32768, 256
OPTIMIZER = optax.adamw(1e-3)


def loss_of(layers: Any, x: Any, y: Any) -> Any:
    for i, (w, b) in enumerate(layers):
        x = (jax.nn.relu(x) if i else x) @ w.astype(jnp.float16) + b.astype(jnp.float16)
    return optax.softmax_cross_entropy_with_integer_labels(x.astype(jnp.float32), y).mean()


def epoch(layers: Any, key: Any, table: Any, labels: Any) -> Any:
    def step(state: Any, rows: Any) -> Any:
        updates, moments = OPTIMIZER.update(jax.grad(loss_of)(state[0], table[rows], labels[rows]), state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), None

    order = jax.random.permutation(key, ROWS).reshape(-1, BATCH)
    return jax.lax.scan(step, (layers, OPTIMIZER.init(layers)), order, unroll=4)[0][0]


def measure(runs: int, shape: str) -> dict[str, object]:
    key, widths = jax.random.key(0), [int(width) for width in shape.split(",")]
    sides = itertools.pairwise(widths)
    start = [(jax.random.normal(key, (runs, m, n)) * m**-0.5, jnp.zeros((runs, n))) for m, n in sides]
    data = jax.random.normal(key, (ROWS, widths[0]), jnp.float16), jax.random.randint(key, (ROWS,), 0, widths[-1])
    run, keys, seconds = jax.jit(jax.vmap(epoch, (0, 0, None, None))), jax.random.split(key, runs), []
    for _ in range(4):
        began = time.perf_counter()
        jax.block_until_ready(run(start, keys, *data))
        seconds.append(time.perf_counter() - began)
    return {"runs": runs, "shape": shape, "us_per_run_and_step": round(min(seconds) * 1e6 * BATCH / ROWS / runs, 3)}


if __name__ == "__main__":
    for given in sys.argv[2:]:
        print(json.dumps(measure(int(sys.argv[1]), given)), flush=True)
