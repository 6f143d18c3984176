"""For each stage: the best that its idea can give, what it gave, and a count that shows the idea at work.

The predictions are the formulas that README.md states, evaluated with the card's peak throughputs and latency floors.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .results import Results, Row, Unmeasured, previous_of
from .text import count, duration, number, or_blank, table, times

SMALL, WIDE = "mlp:128", "mlp-wide:2048"
BATCH = 128  # of SMALL
CLUSTER = 16  # SMs


class Case(NamedTuple):
    workload: str
    predicted_us: Callable[[Results], float]
    proof: Callable[[Results], str]


def calls(r: Results, stage: str) -> float:
    return float(sum(kernel["calls_a_step"] for kernel in r.kernels(SMALL, stage)))


def kernel(r: Results, stage: str, name: str, precision: str = "") -> Row:
    return next(row for row in r.kernels(WIDE, stage, precision) if row["name"] == f"{name} 2048x2048")


def busy_us(r: Results, workload: str, stage: str, wanted: Callable[[str], bool] = lambda _: True) -> float:
    return float(sum(row["step_us"] for row in r.kernels(workload, stage) if wanted(row["name"])))


def threads_and_lanes(r: Results) -> float:
    device = r.first("process", "cpu")["device"]
    threads = re.search(r"(\d+) thread", device)
    return (int(threads[1]) if threads else 1) * (16 if "512" in device else 8 if "AVX2" in device else 4)


def shared_memory_us(r: Results, wavefronts: float) -> float:
    """If each multiply-add of a warp takes this many wavefronts of shared memory, which serves one a cycle."""
    return 1e6 * r.step_flops(WIDE) / r.card("ceiling/fp32") * r.fact("fp32_lanes") / 32 * wavefronts


def counter(
    what: str, key: str, before: str, after: str, show: Callable[[float], str] = count
) -> Callable[[Results], str]:
    return lambda r: f"{what}: {show(r.first('counters', before)[key])} to {show(r.first('counters', after)[key])}"


def against_cublas(r: Results, stage: str, precision: str) -> str:
    names = ("dense_forward", "dense_backward", "dense_gradient" if stage.startswith("v3") else "dense_update")
    ours = [kernel(r, stage, name)["FLOP/s"] for name in names]
    theirs = [kernel(r, "v4.cublas", name.replace("gradient", "update"), precision)["FLOP/s"] for name in names]
    return "TFLOP/s of the three 2048³ GEMMs: " + ", ".join(
        f"{number(a / 1e12)} ({100 * a / b:.0f}% of cuBLAS)" for a, b in zip(ours, theirs, strict=True)
    )


def overlap(r: Results, stage: str) -> str:
    """The share of the timeline during which two streams are at work."""
    spans = r.first("traces", stage)["spans"]
    edges = sorted([(start, 1) for _, _, start, _ in spans] + [(start + length, -1) for _, _, start, length in spans])
    active, both = 0, 0.0
    for (time, change), (after, _) in zip(edges, edges[1:], strict=False):
        active += change
        both += after - time if active > 1 else 0
    return f"{100 * both / (edges[-1][0] - edges[0][0]):.0f}%"


def fusion(r: Results) -> str:
    launches = counter("launches", "launches", "v3.vectorized", "v4.fused")
    traffic = counter("DRAM traffic", "dram_bytes", "v3.vectorized", "v4.fused", lambda n: f"{number(n / 1e6)} MB")
    return f"{launches(r)}; {traffic(r)}"


CASES = {
    "v1.openmp": Case(
        SMALL,
        lambda r: r.step_us(SMALL, "v1.sequential") / threads_and_lanes(r),
        lambda r: r.first("process", "cpu")["device"],
    ),
    "v2.naive": Case(
        SMALL,
        lambda r: BATCH * r.card("floor/launch-and-wait") + (calls(r, "v2.naive") - BATCH) * r.card("floor/launch"),
        lambda r: f"launches and copies per step: {count(calls(r, 'v2.naive'))}",
    ),
    "v3.batched": Case(
        SMALL,
        lambda r: calls(r, "v3.batched") * r.card("floor/launch"),
        lambda r: f"launches and copies per step: {count(calls(r, 'v2.naive'))} to {count(calls(r, 'v3.batched'))}",
    ),
    "v3.tiled": Case(
        WIDE, lambda r: shared_memory_us(r, 8.25), counter("global load requests", "requests", "v3.batched", "v3.tiled")
    ),
    "v3.padded": Case(
        WIDE, lambda r: shared_memory_us(r, 2), counter("bank conflicts", "bank_conflicts", "v3.tiled", "v3.padded")
    ),
    "v3.transposed": Case(
        WIDE,
        lambda r: r.step_us(WIDE, "v3.padded")
        - (kernel(r, "v3.padded", "dense_backward")["us"] - kernel(r, "v3.padded", "dense_forward")["us"]),
        counter("sectors per request, worst GEMM", "worst_sectors_a_request", "v3.padded", "v3.transposed", number),
    ),
    "v3.vectorized": Case(
        WIDE,
        lambda r: 1e6 * r.step_flops(WIDE) / r.card("ceiling/fp32"),
        lambda r: against_cublas(r, "v3.vectorized", "fp32"),
    ),
    "v4.fused": Case(
        WIDE,
        lambda r: r.step_us(WIDE, "v3.vectorized")
        - busy_us(r, WIDE, "v3.vectorized", lambda name: not name.startswith(("dense", "copy", "gather"))),
        fusion,
    ),
    "v4.streams": Case(
        WIDE,
        lambda r: r.step_us(WIDE, "v4.fused") - busy_us(r, WIDE, "v4.fused", lambda name: name == "copy"),
        lambda r: f"time with two streams at work: {overlap(r, 'v4.fused')} to {overlap(r, 'v4.streams')}",
    ),
    "v4.tensor": Case(
        WIDE,
        lambda r: 1e6 * r.step_flops(WIDE) / r.card(f"ceiling/cublas-{r.half()}"),
        lambda r: against_cublas(r, "v4.tensor", r.half()),
    ),
    "v4.graph": Case(
        SMALL,
        lambda r: calls(r, "v4.graph") * r.card("floor/kernel-in-graph"),
        lambda r: "a step over its kernels' times, each alone: "
        + " to ".join(times(r.step_us(SMALL, stage) / busy_us(r, SMALL, stage)) for stage in ("v4.tensor", "v4.graph")),
    ),
    "v4.onchip": Case(
        SMALL,
        lambda r: 2 * r.card("floor/cluster-barrier")
        + 1e6 * r.step_flops(SMALL) / (r.card("ceiling/bf16") * CLUSTER / r.fact("sm_count")),
        lambda r: f"launches in 64 steps: {count(64 * calls(r, 'v4.graph'))} to {count(64 * calls(r, 'v4.onchip'))}",
    ),
}


def evidence_for(r: Results, stage: str) -> str:
    case = CASES[stage]
    stages = list(r.ladder(case.workload))
    if stage not in stages:
        raise Unmeasured(stage)
    before = r.step_us(case.workload, "v1.sequential" if stage == "v2.naive" else previous_of(stage, stages))

    def gain(microseconds: float) -> str:
        return f"{duration(microseconds)} ({times(before / microseconds)})"

    row = [duration(before), or_blank(lambda: gain(case.predicted_us(r))), gain(r.step_us(case.workload, stage))]
    header = [f"`{case.workload}`, before", "Predicted", "Measured", "Evidence"]
    return table(header, [[*row, or_blank(case.proof, r)]], 4)


def without_hopper(r: Results) -> str:
    older = r.first("repeat", f"no-hopper/epoch/{WIDE}/v4.graph/")["step_us"]
    return f"A `v4.graph` step of `{WIDE}` takes {duration(older)} on `mma.sync` alone (`NNLADDER_NO_HOPPER=1`)."
