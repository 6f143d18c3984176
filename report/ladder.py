"""The overview's first table: the ladder on the wide MLP."""

from .evidence import DIRECTIONS
from .ideas import large_flops
from .results import WIDE, WORKLOADS, Results, Rows, gain_of, previous_of
from .tables import generated
from .text import marked, or_blank, table, times


def share_of_cublas(r: Results, stage: str, precision: str) -> float:
    """Of its speed on the three 2048³ GEMMs together."""
    theirs, ours = (
        sum(1 / large_flops(r, one, name, precision) for name in DIRECTIONS) for one in ("v4.cublas", stage)
    )
    return theirs / ours


def sure_gain(stage: str, ladder: Rows) -> float:
    """What is left of its gain if both times are off by their whole spread."""
    own, before = ladder[stage], ladder[previous_of(stage, list(ladder))]
    return float(gain_of(stage, ladder) / (1 + own["spread"]) / (1 + before["spread"]))


def largest_gain(r: Results, stage: str) -> str:
    ladders = {work: r.ladder(work) for work in WORKLOADS if r.rows("epochs", f"epoch/{work}/{stage}/")}
    best = max(ladders, key=lambda work: sure_gain(stage, ladders[work]))
    return f"`{best}` ({times(gain_of(stage, ladders[best]))})"


@generated
def wide_ladder(r: Results) -> str:
    def share(stage: str) -> str:
        value = share_of_cublas(r, stage, ladder[stage]["precision"])
        return f"{value:.1%}" if value < 0.1 else f"{value:.0%}"

    def cells(stage: str) -> list[str]:
        row, is_first = ladder[stage], stage == next(iter(ladder))
        gain = "" if is_first else times(gain_of(stage, ladder))
        most = "" if is_first or stage in ("v2.naive", "v4.cublas") else largest_gain(r, stage)
        return [f"`{stage}`", row["precision"], marked(row, "step_us"), gain, or_blank(share, stage), most]

    ladder = r.ladder(WIDE)
    return table(["Stage", "Precision", "A step", "Gain", "Share of cuBLAS", "Matters most on"], map(cells, ladder), 2)
