"""For each stage: the best that its idea can give, what it gave, and a count that shows the idea at work.

The predictions are the chapters' formulas, evaluated with the card's peak throughputs and latency floors.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .results import CNN, SMALL, WIDE, Results, Unmeasured, previous_of
from .tables import generated
from .text import count, duration, number, or_blank, table, times

BATCH = 128  # of SMALL
CLUSTER = 16  # SMs
NEW_GEMMS = ["v3.batched", "v3.tiled", "v3.padded", "v3.vectorized", "v4.fused", "v4.tensor"]  # a kernel each
PASSES = {
    "Forward GEMMs": "(dense|conv)_forward",
    "Input gradients": "(dense|conv)_backward",
    "Weight gradients": "(dense|conv)_(gradient|update)",
    "All else": "(?!dense|conv)",
}


class Sum(NamedTuple):
    """A time, and how it was worked out."""

    us: float
    working: str


class Case(NamedTuple):
    workload: str
    prediction: Callable[[Results], Sum]
    proof: Callable[[Results], str]
    by_pass: bool = False  # whether the idea is inside the kernels


def on_every_lane(r: Results) -> Sum:
    device = r.first("process", "cpu")["device"]
    threads = int(found[1]) if (found := re.search(r"(\d+) thread", device)) else 1
    lanes = 16 if "512" in device else 8 if "AVX2" in device else 4
    before = r.step_us(SMALL, "v1.sequential")
    return Sum(before / threads / lanes, f"{duration(before)} ÷ ({threads} threads × {lanes} lanes)")


def calls_at(r: Results, calls: float, floor: str, what: str) -> Sum:
    each = r.card(f"floor/{floor}")
    return Sum(calls * each, f"{calls:,.4g} {what} × {duration(each)}")


def both(first: Sum, second: Sum) -> Sum:
    return Sum(first.us + second.us, f"{first.working} + {second.working}")


def at_peak(r: Results, workload: str, peak: str, share: float = 1) -> Sum:
    flops, rate = r.step_flops(workload), r.card(f"ceiling/{peak}") * share
    return Sum(1e6 * flops / rate, f"{number(flops / 1e9)} GFLOP ÷ {number(rate / 1e12)} TFLOP/s")


def from_shared_memory(r: Results, wavefronts: float) -> Sum:
    """If each multiply-add of a warp takes this many wavefronts of shared memory, which serves one a cycle."""
    arithmetic, warps = at_peak(r, WIDE, "fp32"), r.fact("fp32_lanes") // 32
    working = f"({arithmetic.working}) × {warps} warps per cycle × {wavefronts} wavefronts"
    return Sum(arithmetic.us * warps * wavefronts, working)


def without(r: Results, stage: str, saved_us: float, what: str) -> Sum:
    before = r.step_us(WIDE, stage)
    return Sum(before - saved_us, f"{duration(before)} − {duration(saved_us)} {what}")


def large_gemm(r: Results, stage: str, name: str, key: str, precision: str = "") -> float:
    return float(r.kernel(WIDE, stage, f"dense_{name} 2048x2048", precision)[key])


def counter(
    what: str, key: str, before: str, after: str, show: Callable[[float], str] = count
) -> Callable[[Results], str]:
    return lambda r: f"{what}: {show(r.first('counters', before)[key])} to {show(r.first('counters', after)[key])}"


def against_cublas(r: Results, stage: str, precision: str) -> str:
    names = ("forward", "backward", "gradient" if stage.startswith("v3") else "update")
    ours = [large_gemm(r, stage, name, "FLOP/s") for name in names]
    theirs = [large_gemm(r, "v4.cublas", name.replace("gradient", "update"), "FLOP/s", precision) for name in names]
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
    "v1.openmp": Case(SMALL, on_every_lane, lambda r: r.first("process", "cpu")["device"]),
    "v2.naive": Case(
        SMALL,
        lambda r: both(
            calls_at(r, BATCH, "launch-and-wait", "waits"),
            calls_at(r, r.calls(SMALL, "v2.naive") - BATCH, "launch", "other calls"),
        ),
        lambda r: f"launches and copies per step: {count(r.calls(SMALL, 'v2.naive'))}",
    ),
    "v3.batched": Case(
        SMALL,
        lambda r: calls_at(r, round(r.calls(SMALL, "v3.batched")), "launch", "calls"),
        lambda r: "launches and copies per step: "
        + " to ".join(count(r.calls(SMALL, stage)) for stage in ("v2.naive", "v3.batched")),
    ),
    "v3.tiled": Case(
        WIDE,
        lambda r: from_shared_memory(r, 8.25),
        counter("global load requests", "requests", "v3.batched", "v3.tiled"),
        by_pass=True,
    ),
    "v3.padded": Case(
        WIDE,
        lambda r: from_shared_memory(r, 2),
        counter("bank conflicts", "bank_conflicts", "v3.tiled", "v3.padded"),
        by_pass=True,
    ),
    "v3.transposed": Case(
        WIDE,
        lambda r: without(
            r,
            "v3.padded",
            large_gemm(r, "v3.padded", "backward", "us") - large_gemm(r, "v3.padded", "forward", "us"),
            "by which the input gradient trails the forward GEMM",
        ),
        counter("sectors per request, worst GEMM", "worst_sectors_a_request", "v3.padded", "v3.transposed", number),
        by_pass=True,
    ),
    "v3.vectorized": Case(
        WIDE, lambda r: at_peak(r, WIDE, "fp32"), lambda r: against_cublas(r, "v3.vectorized", "fp32"), by_pass=True
    ),
    "v4.fused": Case(
        WIDE,
        lambda r: without(
            r, "v3.vectorized", r.busy_us(WIDE, "v3.vectorized", "(?!dense|copy|gather)"), "of small kernels"
        ),
        fusion,
        by_pass=True,
    ),
    "v4.streams": Case(
        WIDE,
        lambda r: without(r, "v4.fused", r.busy_us(WIDE, "v4.fused", "copy"), "of copies"),
        lambda r: f"time with two streams at work: {overlap(r, 'v4.fused')} to {overlap(r, 'v4.streams')}",
    ),
    "v4.tensor": Case(
        WIDE,
        lambda r: at_peak(r, WIDE, f"cublas-{r.half()}"),
        lambda r: against_cublas(r, "v4.tensor", r.half()),
        by_pass=True,
    ),
    "v4.graph": Case(
        SMALL,
        lambda r: calls_at(r, round(r.calls(SMALL, "v4.graph")), "kernel-in-graph", "kernels"),
        lambda r: "a step over the sum of its kernels, each timed alone: "
        + " to ".join(times(r.step_us(SMALL, stage) / r.busy_us(SMALL, stage)) for stage in ("v4.tensor", "v4.graph")),
    ),
    "v4.onchip": Case(
        SMALL,
        lambda r: both(
            calls_at(r, 2, "cluster-barrier", "exchanges"), at_peak(r, SMALL, "bf16", CLUSTER / r.fact("sm_count"))
        ),
        lambda r: "launches in 64 steps: "
        + " to ".join(count(64 * r.calls(SMALL, stage)) for stage in ("v4.graph", "v4.onchip")),
    ),
}


def baseline_of(r: Results, workload: str, stage: str) -> str:
    stages = list(r.ladder(workload))
    if stage not in stages:
        raise Unmeasured(stage)
    return "v1.sequential" if stage == "v2.naive" else previous_of(stage, stages)


def predicted(r: Results, stage: str) -> str:
    case = CASES[stage]
    before = r.step_us(case.workload, baseline_of(r, case.workload, stage))

    def gain(microseconds: float) -> str:
        return f"{duration(microseconds)} ({times(before / microseconds)})"

    try:
        best = case.prediction(r)
        working, prediction = f"> {best.working} = {duration(best.us)}\n\n", gain(best.us)
    except Unmeasured:
        working = prediction = ""
    row = [duration(before), prediction, gain(r.step_us(case.workload, stage))]
    header = [f"`{case.workload}`, before", "Predicted", "Measured", "Evidence"]
    return working + table(header, [[*row, or_blank(case.proof, r)]], 4)


def measured(r: Results, stage: str) -> str:
    """A step before and after, on two MLPs and a CNN."""
    passes = PASSES if CASES[stage].by_pass else {}

    def cells(workload: str) -> list[str]:
        pair = [baseline_of(r, workload, stage), stage]

        def kernels(pattern: str) -> str:
            busy = [r.busy_us(workload, one, pattern) for one in pair]
            return " → ".join(duration(us) if us else "none" for us in busy) if any(busy) else "none"

        before, after = (r.step_us(workload, one) for one in pair)
        by_pass = [or_blank(kernels, pattern) for pattern in passes.values()]
        return [f"`{workload}`", *by_pass, f"{duration(before)} → {duration(after)}", times(before / after)]

    has_stage = [work for work in (SMALL, WIDE, CNN) if r.rows("epochs", f"epoch/{work}/{stage}/")]
    return table(["Workload", *passes, "A step", "Gain"], map(cells, has_stage))


@generated
def without_hopper(r: Results) -> str:
    older = r.first("repeat", f"no-hopper/epoch/{WIDE}/v4.graph/")["step_us"]
    return (
        f"With `NNLADDER_NO_HOPPER=1`, a `v4.graph` step of `{WIDE}` takes {duration(older)}, "
        f"against {duration(r.step_us(WIDE, 'v4.graph'))}."
    )


@generated
def directions(r: Results) -> str:
    """Three GEMMs of one size, by one kernel."""
    gemms = [
        ("forward", "Forward", "1 and 32"),
        ("backward", "Input gradient", "1 and 4"),
        ("gradient", "Weight gradient", "1 and 4"),
    ]
    rows = [
        [
            text,
            sectors,
            duration(large_gemm(r, "v3.batched", name, "us")),
            number(large_gemm(r, "v3.batched", name, "FLOP/s") / 1e12),
        ]
        for name, text, sectors in gemms
    ]
    return table(["2048³ GEMM of `v3.batched`", "Sectors of its two loads, from the code", "Time", "TFLOP/s"], rows, 2)


@generated
def grids(r: Results) -> str:
    def cells(stage: str) -> list[str]:
        row = r.kernel(SMALL, stage, "dense_forward 128x784")
        used = min(1, row["blocks"] / r.fact("sm_count"))
        return [
            f"`{stage}`",
            count(row["blocks"]),
            count(row["block_threads"]),
            f"{100 * used:.0f}%",
            duration(row["us"]),
        ]

    return table(
        [f"First layer of `{SMALL}`", "Blocks", "Threads each", "SMs with a block", "Time"], map(cells, NEW_GEMMS)
    )


@generated
def convolutions(r: Results) -> str:
    def cells(stage: str) -> list[str]:
        names = ("forward", "backward", "(gradient|update)")
        return [f"`{stage}`", *(duration(r.busy_us(CNN, stage, f"conv_{name} 32x216")) for name in names)]

    return table(
        [f"Second convolution of `{CNN}`", "Forward", "Input gradient", "Weight gradient"], map(cells, NEW_GEMMS)
    )
