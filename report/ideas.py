"""The stages that have several ideas, with one added in each row. bench/ablations measures the rows between."""

from .results import PROFILED, SMALL, WIDE, Results, Unmeasured
from .tables import generated
from .text import duration, number, table, times

DIRECTIONS = {"forward": "Forward", "backward": "Input gradient", "gradient": "Weight gradient"}


def large_flops(r: Results, name: str, direction: str, precision: str) -> float:
    """Per second, of one of the 2048³ GEMMs. From v4 on, the weight gradient is named after its update."""
    prefix = f"kernel/{WIDE}/{name}/{precision}/"
    labels = [f"dense_{word} 2048x2048" for word in (direction, direction.replace("gradient", "update"))]
    for kernel, row in (r.rows("ablations", prefix) or r.some("kernels", prefix)).items():
        if kernel.split(":")[1] in labels:
            return float(row["FLOP/s"])
    raise Unmeasured(direction)


def steps(r: Results, ideas: dict[str, str]) -> str:
    """A row that `ablations` lacks is left out: small gains would drown in the difference between two runs."""
    names = [name for name in ideas if r.rows("ablations", f"step/{SMALL}/{name}/")]

    def cell(workload: str, i: int) -> str:
        us = [r.first("ablations", f"step/{workload}/{name}/")["step_us"] for name in names]
        return duration(us[i]) + (f" ({times(us[i - 1] / us[i])})" if i > 0 else "")

    rows = [[ideas[name], *(cell(workload, i) for workload in PROFILED)] for i, name in enumerate(names)]
    return table(["A step", *(f"`{workload}`" for workload in PROFILED)], rows)


def large_gemms(r: Results, kernels: dict[str, str], precision: str) -> str:
    """A kernel that this card cannot run is left out."""

    def cells(name: str) -> list[str]:
        try:
            return [number(large_flops(r, name, direction, precision) / 1e12) for direction in DIRECTIONS]
        except Unmeasured:
            return []

    rows = [[text, *figures] for name, text in kernels.items() if (figures := cells(name))]
    return table(["TFLOP/s of a 2048³ GEMM", *DIRECTIONS.values()], rows)


@generated
def vectorized_ideas(r: Results) -> str:
    ideas = {
        "v3.registers": "`v3.registers`",
        "vector-loads": "With vector loads and warp reductions",
        "warp-tiles": "And warp tiles",
        "v3.vectorized": "And double buffering: `v3.vectorized`",
    }
    return f"{large_gemms(r, ideas | {'v4.cublas': 'cuBLASLt'}, 'fp32')}\n\n{steps(r, ideas)}"


@generated
def tensor_ideas(r: Results) -> str:
    ideas = {
        "mma.sync": "`mma.sync`, with two buffers",
        "cp.async": "`mma.sync`, with `cp.async` into four",
        "wgmma": "`wgmma`, with `cp.async`",
        "v4.tensor": "`v4.tensor`",
        "v4.cublas": "cuBLASLt",
    }
    return large_gemms(r, ideas, r.half())


@generated
def graph_ideas(r: Results) -> str:
    ideas = {
        "v4.tensor": "`v4.tensor`",
        "resident-data": "With the data on the GPU",
        "graphs": "And graphs",
        "v4.graph": "And PDL: `v4.graph`",
    }
    return steps(r, ideas)
