"""Holds the study's prose to the published rows. When a new measurement fails a claim, rewrite its sentence."""

import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from report import evidence, ideas, pages  # noqa: E402
from report.results import CNN, PUBLISHED, SMALL, WIDE, Results  # noqa: E402

r = Results(PUBLISHED)
step, busy = r.step_us, r.busy_us
FORWARD, INPUT, WEIGHT, OTHER = evidence.PASSES.values()
FIRST = "dense_forward 128x784"
GEMMS = "dense|conv"
ANY = float("inf")


def gain(work, stage):
    before = evidence.baseline_of(r, work, stage)
    return evidence.time_of(r, work, before, stage) / evidence.time_of(r, work, stage, stage)


def gain_in(work, stage, kernels):
    return busy(work, evidence.baseline_of(r, work, stage), kernels) / busy(work, stage, kernels)


def saved(work, stage, kernels):
    return busy(work, evidence.baseline_of(r, work, stage), kernels) - busy(work, stage, kernels)


def large(stage, name, key="us"):
    return evidence.large_gemm(r, stage, name, key)


def counted(stage, key, work=WIDE):
    return r.first("counters", f"{work}/{stage}")[key]


def over_prediction(stage):
    case = evidence.CASES[stage]
    return evidence.time_of(r, case.workload, stage, stage) / case.prediction(r).us


def speeds(kernel, other, precision):
    """Of the three large GEMMs, over the other kernel's."""
    return [
        ideas.large_flops(r, kernel, one, precision) / ideas.large_flops(r, other, one, precision)
        for one in ideas.DIRECTIONS
    ]


def ablated(work, variant):
    return r.first("ablations", f"step/{work}/{variant}/")["step_us"]


def gain_of_pdl(work):
    return ablated(work, "graphs") / ablated(work, "v4.graph")


def accuracy(preset, precision):
    return next(row["accuracy"] for name, row in r.some("learning", f"accuracy/{preset}/").items() if precision in name)


def one_epoch(recipe, key):
    return r.first("learning", f"classic/cnn-{recipe}/")[key]


def share_of_copy(work):
    """What streams save, over the time of the batch's copy."""
    return (step(work, "v4.fused") - step(work, "v4.streams")) / busy(work, "v4.fused", "copy")


def convolution(stage, name):
    return busy(CNN, stage, f"conv_{name} 32x216")


def profiled(kernel):
    """Its line in the example of a profile."""
    columns = rf"^{kernel} .*?% +\d+ +(?P<threads>\d+) +(?P<registers>\d+) +(?P<shared>\d+) +(?P<occupancy>\d+)%"
    line = re.search(columns, r.first("traces", "example")["text"], re.MULTILINE)
    return {name: int(value) for name, value in line.groupdict().items()}


def over_cudnn(direction):
    peer = r.some("cudnn", "cudnn/")
    ours = {name: row for name, row in r.some("cudnn", "convolution/").items() if name.endswith(direction)}
    return {name.split("/")[0]: peer[name]["us"] / row["us"] for name, row in ours.items()}


def wins_over_cudnn(direction):
    return sum(ratio > 1 for ratio in over_cudnn(direction).values())


# For each page: its words, the figure or figures that they are about, and the range in which those must lie.
CLAIMS = {
    "01": [
        ("52 million FLOP", r.step_flops(SMALL), 51.5e6, 52.5e6),
        ("65 billion FLOP", r.step_flops(WIDE), 64.5e9, 65.5e9),
        ("1.7 billion FLOP", r.step_flops(CNN), 1.65e9, 1.75e9),
        ("need for five steps", r.card("floor/launch") / evidence.at_peak(r, SMALL, "fp32").us, 4.5, 5.5),
    ],
    "02": [
        ("gains more than threads times lanes", gain(CNN, "v1.openmp"), 256, ANY),
    ],
    "03": [
        ("not even twice as fast as one CPU core", gain(SMALL, "v2.naive"), 1, 2),
        ("more than half of the step", busy(SMALL, "v2.naive", FIRST) / step(SMALL, "v2.naive"), 0.5, 1),
        (
            "still slower than `v1.openmp`",
            [step(work, "v2.naive") / step(work, "v1.openmp") for work in (SMALL, WIDE, CNN)],
            1,
            ANY,
        ),
    ],
    "04": [
        ("about three times the predicted time", over_prediction("v3.batched"), 2.85, 3.15),
        ("more than two fifths of the step", busy(SMALL, "v3.batched", FIRST) / step(SMALL, "v3.batched"), 0.4, 0.5),
    ],
    "05": [
        (
            "more than three times as long",
            [large("v3.batched", "forward") / large("v3.batched", name) for name in ("backward", "gradient")],
            3,
            6.6,
        ),
        ("counts 16.5", counted("v3.batched", "worst_sectors_a_request"), 16.45, 16.55),
        (
            "same number of requests",
            counted("v3.coalesced", "requests") / counted("v3.batched", "requests"),
            0.99,
            1.01,
        ),
        ("take half the time", gain_in(WIDE, "v3.coalesced", FORWARD), 1.9, 2.2),
        (
            "still trail the input gradient",
            large("v3.coalesced", "forward") / large("v3.coalesced", "backward"),
            1.2,
            1.6,
        ),
        ("Both smaller workloads lose", [gain(work, "v3.coalesced") for work in (SMALL, CNN)], 0, 0.95),
    ],
    "06": [
        ("fall about 32-fold", counted("v3.coalesced", "requests") / counted("v3.tiled", "requests"), 29, 35),
        ("gains next to nothing", gain(WIDE, "v3.tiled"), 1, 1.1),
        ("forward GEMMs get faster", gain_in(WIDE, "v3.tiled", FORWARD), 1.2, ANY),
        ("both gradients get slower", gain_in(WIDE, "v3.tiled", INPUT), 0, 0.95),
        ("both gradients get slower", gain_in(WIDE, "v3.tiled", WEIGHT), 0, 0.9),
        ("still slower than it was", busy(SMALL, "v3.batched") / busy(SMALL, "v3.tiled"), 0, 0.9),
        (
            "gains in all three directions",
            [gain_in(CNN, "v3.tiled", one) for one in (FORWARD, INPUT, WEIGHT)],
            1.5,
            ANY,
        ),
    ],
    "07": [
        (
            "one conflict in a thousand",
            counted("v3.padded", "bank_conflicts") / counted("v3.tiled", "bank_conflicts"),
            5e-4,
            15e-4,
        ),
        ("wide MLP gains most", [gain(WIDE, "v3.padded") / gain(work, "v3.padded") for work in (SMALL, CNN)], 1, ANY),
    ],
    "08": [
        ("18 per request", counted("v3.padded", "worst_sectors_a_request"), 17.5, 18.5),
        ("just as predicted", over_prediction("v3.transposed"), 0.98, 1.02),
        ("the step loses", gain(SMALL, "v3.transposed"), 0, 1),
        ("use up more than half", busy(CNN, "v3.transposed", "transpose") / saved(CNN, "v3.transposed", INPUT), 0.5, 1),
    ],
    "09": [
        (
            "an eighth of the loads",
            counted("v3.transposed", "shared_loads") / counted("v3.registers", "shared_loads"),
            7.5,
            8.5,
        ),
        ("more than three times as fast", gain(WIDE, "v3.registers"), 3, 4),
        ("gain next to nothing", [gain(work, "v3.registers") for work in (SMALL, CNN)], 0.95, 1.1),
        (
            "they get tiles of 32 × 32",
            [row["block_threads"] for work in (SMALL, CNN) for row in r.kernels(work, "v3.registers") if row["FLOP/s"]],
            64,
            64,
        ),
    ],
    "10": [
        (
            "A quarter of the loads",
            counted("v3.registers", "shared_loads") / counted("v3.vectorized", "shared_loads"),
            3.8,
            4.2,
        ),
        (
            "The CNN gains most",
            [gain(CNN, "v3.vectorized") / gain(work, "v3.vectorized") for work in (SMALL, WIDE)],
            1,
            ANY,
        ),
        ("About a fifth", busy(WIDE, "v3.vectorized", OTHER) / busy(WIDE, "v3.vectorized"), 0.18, 0.22),
        ("nearly all of the gain", speeds("vector-loads", "v3.vectorized", "fp32"), 0.95, 1),
        ("Warp tiles gain nothing", speeds("warp-tiles", "vector-loads", "fp32"), 0.97, 1.01),
        ("gains about 3% to 6%", speeds("v3.vectorized", "warp-tiles", "fp32"), 1.025, 1.065),
        ("about four fifths of cuBLAS", speeds("v3.vectorized", "v4.cublas", "fp32"), 0.75, 0.85),
        ("less than four fifths of the peak", r.card("ceiling/cublas-fp32") / r.card("ceiling/fp32"), 0.7, 0.8),
    ],
    "11": [
        ("3.7 times as fast", large("v3.batched", "forward") / large("v3.tiled", "forward"), 3.65, 3.75),
        ("the 1.90 GHz", r.card("ceiling/fp32") / (2 * r.fact("fp32_lanes") * r.fact("sm_count")), 1.895e9, 1.905e9),
        ("nearly all of the time", 111 / busy(SMALL, "v3.tiled", FIRST), 0.85, 1),
        ("`cnn_steps` in [the CNN's profile]", profiled("cnn_steps")["threads"], 512, 512),
        ("512 threads of 124 registers", profiled("cnn_steps")["registers"], 124, 124),
        ("193 KB of shared memory", profiled("cnn_steps")["shared"] / 1024, 192.5, 193.5),
        ("the occupancy is 25%", profiled("cnn_steps")["occupancy"], 25, 25),
        ("more than five times as fast", large("v3.padded", "forward") / large("v3.vectorized", "forward"), 5, 6),
        (
            "more than a third longer",
            busy(WIDE, "v3.vectorized", "dense_gradient 2048x784")
            / busy(WIDE, "v3.vectorized", "dense_forward 2048x784"),
            4 / 3,
            1.5,
        ),
    ],
    "12": [
        ("about 4% longer than predicted", over_prediction("v4.fused"), 1.03, 1.05),
        ("epilogues are nearly free", gain_in(WIDE, "v4.fused", GEMMS), 0.95, 1.05),
        (
            "two thirds of their calls",
            [r.calls(work, "v4.fused") / r.calls(work, "v3.vectorized") for work in (SMALL, CNN)],
            0.3,
            0.37,
        ),
        ("forward GEMMs take longer", gain_in(CNN, "v4.fused", FORWARD), 0, 0.95),
    ],
    "13": [
        ("about seven tenths of its copy", share_of_copy(WIDE), 0.65, 0.75),
        ("about 15% of a step", busy(SMALL, "v4.fused", "copy") / step(SMALL, "v4.fused"), 0.14, 0.16),
        ("about three fifths of that", share_of_copy(SMALL), 0.55, 0.65),
        (
            "differ by more than this gain",
            r.first("epochs", f"epoch/{SMALL}/v4.streams/")["spread"] / (gain(SMALL, "v4.streams") - 1),
            1,
            ANY,
        ),
        ("more than twice the copy", share_of_copy(CNN), 2, 3),
    ],
    "14": [
        ("about ten times as high", r.card("ceiling/bf16") / r.card("ceiling/fp32"), 9, 11),
        (
            "within a tenth of a point",
            [
                accuracy(one, "bf16") - accuracy(one, "fp32")
                for one in ("mlp", "mlp-deep", "mlp-wide", "cnn", "cnn-wide")
            ],
            -1e-3,
            1e-3,
        ),
        ("gains only 1% to 11%", speeds("cp.async", "mma.sync", "bf16"), 1.005, 1.115),
        ("adds about 70%", speeds("wgmma", "cp.async", "bf16")[0], 1.65, 1.75),
        ("adds about half", speeds("v4.tensor", "wgmma", "bf16")[0], 1.45, 1.55),
        ("within 3% of cuBLAS", speeds("v4.tensor", "v4.cublas", "bf16")[0], 0.97, 1),
        ("more than ten times as fast", gain_in(WIDE, "v4.tensor", GEMMS), 10, ANY),
        ("less than five times as fast", gain(WIDE, "v4.tensor"), 4, 5),
        ("`mlp:128` gains next to nothing", gain(SMALL, "v4.tensor"), 1, 1.03),
        (
            "at least half as long again",
            [step(work, "v4.tensor") / busy(work, "v4.tensor") for work in (SMALL, WIDE)],
            1.5,
            ANY,
        ),
    ],
    "15": [
        ("about 15 FLOP per byte", r.card("ceiling/fp32") / r.card("ceiling/memory"), 14.5, 15.5),
        (
            "nearly half of what the sloping roof allows",
            large("v3.batched", "forward", "FLOP/s") / (0.25 * r.card("ceiling/memory")),
            0.45,
            0.5,
        ),
        ("128 × 256", 2048 * 2048 / large("v4.tensor", "forward", "blocks"), 128 * 256, 128 * 256),
        ("*above* the sloping roof", large("v4.tensor", "forward", "FLOP/s") / (85 * r.card("ceiling/memory")), 1, ANY),
    ],
    "16": [
        ("shorter than the sum of its kernels", step(SMALL, "v4.graph") / busy(SMALL, "v4.graph"), 0, 1),
        ("more than three times as fast", gain(WIDE, "v4.graph"), 3, 3.5),
        ("no faster than before", gain_in(WIDE, "v4.graph", GEMMS), 0.95, 1.02),
        (
            "The step of `v4.graph` is the same here",
            [ablated(work, "v4.graph") / step(work, "v4.graph") for work in (SMALL, CNN, WIDE)],
            0.98,
            1.02,
        ),
        (
            "a graph adds only 1% to 3%",
            [ablated(work, "resident-data") / ablated(work, "graphs") for work in (WIDE, CNN)],
            1.005,
            1.035,
        ),
        ("PDL helps the CNN most", gain_of_pdl(CNN) / gain_of_pdl(SMALL), 1, ANY),
        ("the wide MLP least", [gain_of_pdl(WIDE), gain_of_pdl(SMALL) / gain_of_pdl(WIDE)], 1, ANY),
        ("next to nothing to gain", gain("cnn-wide:512", "v4.graph"), 0.98, 1.05),
    ],
    "17": [
        (
            "slowest of the three at every stage in FP32",
            [
                convolution(stage, "backward") / convolution(stage, other)
                for stage in ("v3.batched", "v3.tiled", "v3.padded", "v3.vectorized", "v4.fused")
                for other in ("forward", "(gradient|update)")
            ],
            1,
            ANY,
        ),
        ("ahead on eight of the ten shapes", wins_over_cudnn("forward"), 8, 8),
        ("the input gradient on five", wins_over_cudnn("input_gradient"), 5, 5),
        ("the weight gradient on six", wins_over_cudnn("weight_gradient"), 6, 6),
        (
            "lose most on the weight gradient of the smallest",
            over_cudnn("weight_gradient")["512x4x512x512k3"]
            / min(min(over_cudnn(one).values()) for one in ("input_gradient", "weight_gradient")),
            1,
            1,
        ),
    ],
    "18": [
        ("The CNN gains less", gain(CNN, "v4.onchip") / gain(SMALL, "v4.onchip"), 0, 1),
        ("loses badly", gain(WIDE, "v4.onchip"), 0, 0.5),
    ],
}
COMPARISONS = [
    ("ends just short of 99%", one_epoch("one-epoch", "accuracy"), 0.989, 0.99),
    ("Label smoothing takes it past that", one_epoch("smoothed", "accuracy"), 0.99, 1),
    ("costs no time", one_epoch("smoothed", "train_seconds") / one_epoch("one-epoch", "train_seconds"), 0, 1.02),
    ("still passes 99%", one_epoch("narrow", "accuracy"), 0.99, 1),
    ("in under 5 ms", one_epoch("narrow", "train_seconds"), 0, 0.005),
    ("the seeds 0 to 9", [one_epoch(recipe, "seeds") for recipe in ("one-epoch", "smoothed", "narrow")], 10, 10),
]


class Claims(unittest.TestCase):
    def check(self, path, claims):
        prose = re.sub(r"\s+", " ", pages.BLOCK.sub("", path.read_text(encoding="utf-8")))
        for words, figures, least, most in claims:
            with self.subTest(page=path.name, words=words):
                self.assertTrue(words in prose, "the page no longer says this")
                for figure in figures if isinstance(figures, list) else [figures]:
                    self.assertTrue(least <= figure <= most, f"{figure} is outside {least} to {most}")

    def test_each_is_on_its_page_and_agrees_with_the_rows(self):
        self.assertEqual([path.name[:2] for path in pages.CHAPTERS], list(CLAIMS))
        for path in pages.CHAPTERS:
            self.check(path, CLAIMS[path.name[:2]])

    def test_those_of_the_comparisons(self):
        self.check(pages.REPORT / "comparisons.md", COMPARISONS)


if __name__ == "__main__":
    unittest.main()
