"""The figures, as SVG. They bring their own white background, so they read the same on a dark page."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .pages import FIGURES
from .results import PROFILED, WIDE, Results, Unmeasured
from .text import duration, number

BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#777777"
VERSIONS = {"v1": GREY, "v2": ORANGE, "v3": SKY, "v4": BLUE}
LINES = {
    "v1.sequential": GREY,
    "v1.openmp": PINK,
    "v2.naive": ORANGE,
    "v3.vectorized": GREEN,
    "v4.graph": SKY,
    "v4.onchip": BLUE,
}
KINDS = {
    "forward": BLUE,
    "input gradient": SKY,
    "weight gradient, update": GREEN,
    "copy, gather": ORANGE,
    "other, or all in one": GREY,
}
MICROSECONDS = FuncFormatter(lambda value, _: duration(value).replace(".00 ", " ").replace(".0 ", " "))
PLAIN = FuncFormatter(lambda value, _: f"{value:,g}")


def panels(rows: int, columns: int, height: float, **layout: Any) -> Any:
    return plt.subplots(rows, columns, figsize=(10, height), layout="constrained", squeeze=False, **layout)[1].ravel()


def logarithmic(axis: Any, formatter: FuncFormatter) -> None:
    (axis.axes.set_xscale if axis.axis_name == "x" else axis.axes.set_yscale)("log")
    axis.set_major_formatter(formatter)
    axis.set_minor_formatter(NullFormatter())


def kind_of(kernel: str) -> str:
    name = kernel.split()[0]
    if name in ("copy", "gather"):
        return "copy, gather"
    if name.endswith(("gradient", "update")):
        return "weight gradient, update"
    if name.startswith(("dense", "conv")):
        return "forward" if name.endswith("forward") else "input gradient"
    return "other, or all in one"


def legend_of_kinds() -> None:
    handles = [Patch(color=colour, label=kind) for kind, colour in KINDS.items()]
    plt.gcf().legend(handles=handles, loc="outside lower center", ncols=len(KINDS))


def ladder(r: Results) -> None:
    stages = [stage for stage in r.ladder("mlp:128") if stage != "v4.cublas"]
    for axes, workload in zip(panels(1, 3, 1.4 + 0.24 * len(stages), sharey=True), PROFILED, strict=True):
        steps = {stage: row["step_us"] for stage, row in r.ladder(workload).items() if stage in stages}
        bars = axes.barh(list(steps), list(steps.values()), color=[VERSIONS[stage[:2]] for stage in steps], zorder=2)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
        axes.bar_label(bars, [duration(us) for us in steps.values()], padding=3, fontsize=8, bbox=backing)
        if r.rows("peers", f"{workload}/"):
            peer = r.best_peer(workload)
            axes.axvline(
                peer, color=RED, linestyle="--", label=f"fastest of PyTorch\nand JAX: {duration(peer)}", zorder=2.5
            )
            axes.legend(loc="lower right", fontsize=8, handlelength=1.5)
        logarithmic(axes.xaxis, MICROSECONDS)
        axes.set(title=workload, xlabel="time per training step (log scale)", ylim=(len(stages) - 0.4, -0.6))
        axes.set_xlim(min(steps.values()) / 3, max(steps.values()) * 14)
        axes.xaxis.set_major_locator(LogLocator(base=100))
        axes.set_xticks([], minor=True)
        axes.grid(visible=False)


def curves(r: Results) -> None:
    runs = {name.split("/")[0]: row["losses"] for name, row in r.some("learning", "curve/mlp:128/").items()}
    precisions = {name.split("/")[0]: name.split("/")[1] for name in r.rows("learning", "curve/mlp:128/")}
    left, right = panels(1, 2, 3.6)
    reference = next(iter(runs.values()))
    for i, (stage, losses) in enumerate(runs.items()):
        left.plot(losses, color=VERSIONS[stage[:2]], linewidth=4 if i == 0 else 0.7)
        gaps = [abs(loss - wanted) for loss, wanted in zip(losses, reference, strict=True)]
        right.plot(gaps, color=RED if precisions[stage].endswith("16") else GREEN, linewidth=0.7)
    left.set(title=f"All {len(runs)} stages on mlp:128", xlabel="step", ylabel="loss of the batch")
    left.legend(handles=[Patch(color=VERSIONS[name], label=name) for name in sorted({stage[:2] for stage in runs})])
    right.set(title="Distance from v1.sequential", xlabel="step", ylabel="difference in loss, to 4 decimals")
    right.legend(
        handles=[
            Patch(color=RED if name.endswith("16") else GREEN, label=f"{name} stages")
            for name in sorted(set(precisions.values()))
        ]
    )


def kernels(r: Results) -> None:
    stages = ["v3.padded", "v3.registers", "v3.vectorized", "v4.fused", "v4.tensor", "v4.graph", "v4.onchip"]
    r.some("kernels")
    for axes, workload in zip(panels(1, 3, 3.6, sharey=True), PROFILED, strict=True):
        for stage in stages:
            if not r.rows("kernels", f"kernel/{workload}/{stage}/"):
                continue
            total = r.busy_us(workload, stage)
            left = 0.0
            for row in r.kernels(workload, stage):
                share = 100 * row["step_us"] / total
                axes.barh(stage, share, left=left, color=KINDS[kind_of(row["name"])], edgecolor="white", linewidth=0.6)
                left += share
            axes.text(102, stage, duration(total), va="center", fontsize=8)
        axes.set(title=workload, xlabel="share of a step's kernel time (%)", xlim=(0, 125), xticks=range(0, 101, 25))
        axes.set_ylim(len(stages) - 0.4, -0.6)
        axes.grid(visible=False)
    legend_of_kinds()


def requested_intensity(stage: str, blocks: float) -> float:
    """FLOP for each byte that a 2048³ GEMM asks global memory for, which follows from its tile."""
    area = 1 if stage == "v3.batched" else round(2048 * 2048 / blocks)  # what shares its loads: a thread, or a block
    rows = 2 ** ((area.bit_length() - 1) // 2)
    return float(2 * area / ((rows + area / rows) * (2 if stage == "v4.tensor" else 4)))


def roofline(r: Results) -> None:
    bandwidth = r.card("ceiling/memory") / 1e12
    (axes,) = panels(1, 1, 4.6)
    for name, label in (("fp32", "FP32 units"), (f"cublas-{r.half()}", f"{r.half().upper()} tensor cores")):
        if f"ceiling/{name}" in r.rows("card"):
            peak = r.card(f"ceiling/{name}") / 1e12
            axes.plot([0.1, peak / bandwidth, 2000], [0.1 * bandwidth, peak, peak], color="black", linewidth=1)
            axes.text(1900, peak * 1.15, f"{label}: {number(peak)} TFLOP/s", ha="right")
    axes.text(1.5, bandwidth * 1.9, f"main memory: {number(1000 * bandwidth)} GB/s", ha="right")
    for stage in ("v3.batched", "v3.tiled", "v3.padded", "v3.vectorized", "v4.tensor"):
        row = r.kernel(WIDE, stage, "dense_forward 2048x2048")
        point = requested_intensity(stage, row["blocks"]), row["FLOP/s"] / 1e12
        axes.scatter(*point, color=VERSIONS[stage[:2]], s=45, zorder=3)
        side = -1 if point[1] > bandwidth * point[0] else 1  # away from the roof
        place = {"xytext": (8 * side, -2), "textcoords": "offset points", "ha": "left" if side > 0 else "right"}
        axes.annotate(f"{stage}: {number(point[1])}", point, va="top" if side > 0 else "center", **place)
    logarithmic(axes.xaxis, PLAIN)
    logarithmic(axes.yaxis, PLAIN)
    axes.margins(y=0.1)
    axes.set(
        title="One forward GEMM of 2048³, stage by stage",
        xlabel="FLOP per byte requested from global memory",
        ylabel="TFLOP/s",
    )


def cnn_curve(r: Results) -> None:
    name, row = next(iter(r.some("learning", "curve/cnn/").items()))
    stage, precision, epochs = name.split("/")
    (axes,) = panels(1, 1, 3)
    axes.plot(row["losses"], color=BLUE, linewidth=0.8)
    logarithmic(axes.yaxis, PLAIN)
    title = f"cnn with its own recipe, on {stage} in {precision}: {100 * row['accuracy']:.2f}% after {epochs} epochs"
    axes.set(title=title, xlabel="step", ylabel="loss of the batch")


def scaling(r: Results) -> None:
    sweeps = [
        ("batch/", "batch", "us", "an epoch"),
        ("width/", "hidden units, at batch 128", "step_us", "a step"),
        ("samples/", "training samples, at batch 128", "us", "100 epochs"),
        ("inference/batch/", "batch", "us", "logits of 10,000 images"),
    ]
    r.some("scaling")
    for axes, (prefix, label, key, title) in zip(panels(2, 2, 7), sweeps, strict=True):
        points = defaultdict(list)
        for name, row in r.rows("scaling", prefix).items():
            points[name.split("/")[1]].append((int(name.split("/")[0]), row[key], row.get("extrapolated")))
        for stage, line in points.items():
            x, y, partial = zip(*line, strict=True)
            axes.plot(x, y, color=LINES[stage], label=stage if prefix == "batch/" else None)
            fills = ["white" if extrapolated else LINES[stage] for extrapolated in partial]
            axes.scatter(x, y, s=22, facecolors=fills, edgecolors=LINES[stage], zorder=3)
        logarithmic(axes.xaxis, PLAIN)
        logarithmic(axes.yaxis, MICROSECONDS)
        axes.set(
            xlabel=label, ylabel=f"time: {title}", xticks=sorted({x for line in points.values() for x, _, _ in line})
        )
        axes.set_xticks([], minor=True)
    plt.gcf().legend(loc="outside lower center", ncols=len(LINES))


def streams(r: Results) -> None:
    traces = {stage: r.first("traces", stage)["spans"] for stage in ("v4.fused", "v4.streams")}
    used = {stage: sorted({span[0] for span in spans}) for stage, spans in traces.items()}
    lanes = [len(tracks) for tracks in used.values()]
    for axes, (stage, spans) in zip(panels(2, 1, 3.2, sharex=True, height_ratios=lanes), traces.items(), strict=True):
        gathers = [start for _, name, start, _ in spans if name == "gather"]
        origin, step = gathers[2], statistics.median(b - a for a, b in zip(gathers, gathers[1:], strict=False))
        for stream, name, start, length in spans:
            colour = KINDS[kind_of(name)]
            axes.barh(stream, length / 1e3, left=(start - origin) / 1e3, color=colour, edgecolor="white", linewidth=0.4)
        tracks = used[stage]
        axes.set(
            title=f"{stage} on mlp-wide:2048", ylim=(tracks[-1] + 0.6, tracks[0] - 0.6), xlim=(0, 2.2 * step / 1e3)
        )
        axes.set_yticks(tracks, [f"stream {track}" for track in tracks])
        axes.grid(visible=False)
    axes.set_xlabel("time (ms)")
    legend_of_kinds()


def race(r: Results) -> None:
    r.some("learning", "race/")
    for axes, preset in zip(panels(1, 2, 3.6), ("mlp", "cnn"), strict=True):
        for stage, colour in LINES.items():
            if rows := r.rows("learning", f"race/{preset}/{stage}/").values():
                x, y = [1e6 * row["train_seconds"] for row in rows], [100 * row["accuracy"] for row in rows]
                axes.plot(x, y, "o-", color=colour, label=stage if preset == "mlp" else None)
        logarithmic(axes.xaxis, MICROSECONDS)
        if axes.get_xlim()[1] < 30 * axes.get_xlim()[0]:
            axes.set_xticks([], minor=True)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
        axes.set(title=f"{preset}: runs of 1, 2 and 3 epochs", xlabel="training time", ylabel="test accuracy (%)")
    plt.gcf().legend(loc="outside lower center", ncols=len(LINES))


DRAWINGS: list[Callable[[Results], None]] = [ladder, curves, cnn_curve, kernels, roofline, scaling, streams, race]


def set_style() -> None:
    plt.switch_backend("agg")
    plt.rc("svg", hashsalt="nnladder")  # the same rows give the same bytes
    plt.rc("font", size=9)
    plt.rc("legend", frameon=False)
    plt.rc("grid", color="#e4e4e4")
    plt.rc("axes", grid=True, axisbelow=True)
    plt.rc("axes.spines", top=False, right=False)


def save(path: Path) -> None:
    plt.savefig(path, facecolor="white", metadata={"Date": None, "Creator": None})


def draw_all(results: Results) -> None:
    set_style()
    folder = FIGURES / results.name
    folder.mkdir(parents=True, exist_ok=True)
    for draw in DRAWINGS:
        path = folder / f"{draw.__name__}.svg"
        try:
            draw(results)
            save(path)
        except Unmeasured:
            path.unlink(missing_ok=True)
        plt.close("all")
