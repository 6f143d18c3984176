"""Holds the study's qualitative claims to the published rows. Its figures are filled in by report/quoted.py."""

import gzip
import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from report import evidence, pages  # noqa: E402
from report.ratios import FORWARD, GEMMS, INPUT, WEIGHT, Ratios  # noqa: E402
from report.results import CNN, PUBLISHED, ROOT, SMALL, WIDE, Results, gain_of  # noqa: E402

PRESETS = ["mlp", "mlp-deep", "mlp-wide", "cnn", "cnn-wide"]
FP32_STAGES = ["v3.batched", "v3.tiled", "v3.padded", "v3.vectorized", "v4.fused"]
MARGIN = 1.05  # wider than the spread of these rows
LADDER = list(evidence.CASES)


def walk(r, stage, key):
    return r.results.first("nsight", stage)[key]


# Its page, its words, and pairs of which the first must be clearly the greater.
CLAIMS = [
    (
        "03",
        "still slower than `v1.openmp`",
        lambda r: [(r.step(w, "v2.naive"), r.step(w, "v1.openmp")) for w in (SMALL, WIDE, CNN)],
    ),
    (
        "05",
        "takes several times as long",
        lambda r: [(r.large("v3.batched"), 2 * r.large("v3.batched", one)) for one in ("backward", "gradient")],
    ),
    ("05", "`mlp:128` gains too", lambda r: [(r.gain(SMALL, "v3.coalesced"), 1)]),
    (
        "06",
        "much faster than the other two",
        lambda r: [
            (r.large("v3.tiled", one), 1.5 * r.large("v3.tiled", "gradient")) for one in ("forward", "backward")
        ],
    ),
    ("06", "`mlp:128` loses", lambda r: [(1, r.gain(SMALL, "v3.tiled"))]),
    (
        "06",
        "gains in all three directions",
        lambda r: [(r.gain_in(CNN, "v3.tiled", one), 1) for one in (FORWARD, INPUT, WEIGHT)],
    ),
    (
        "07",
        "gain less than the wide MLP",
        lambda r: [(r.gain(WIDE, "v3.padded"), r.gain(work, "v3.padded")) for work in (SMALL, CNN)],
    ),
    (
        "09",
        "The other two gain next to nothing",
        lambda r: [(1.2, r.gain(work, "v3.registers")) for work in (SMALL, CNN)],
    ),
    (
        "10",
        "The CNN gains most",
        lambda r: [(r.gain(CNN, "v3.vectorized"), r.gain(work, "v3.vectorized")) for work in (SMALL, WIDE)],
    ),
    (
        "10",
        "bring most of the gain",
        lambda r: [
            (first, rest)
            for first, rest in zip(
                r.speeds("vector-loads", "v3.registers", "fp32"),
                r.speeds("v3.vectorized", "vector-loads", "fp32"),
                strict=True,
            )
        ],
    ),
    ("12", "GEMMs are slower than before", lambda r: [(1, r.gain_in(WIDE, "v4.fused", GEMMS))]),
    (
        "13",
        "`mlp:128` waits for the host in both stages",
        lambda r: [(r.step(SMALL, stage), r.busy(SMALL, stage)) for stage in ("v4.fused", "v4.streams")],
    ),
    ("12", "forward GEMMs take longer", lambda r: [(1, r.gain_in(CNN, "v4.fused", FORWARD))]),
    (
        "14",
        "within a tenth of a point",
        lambda r: [(1e-3, abs(r.accuracy(one, "bf16") - r.accuracy(one, "fp32"))) for one in PRESETS],
    ),
    (
        "14",
        "The GPU is waiting for the host",
        lambda r: [(r.step(work, "v4.tensor"), 1.25 * r.busy(work, "v4.tensor")) for work in (SMALL, WIDE)],
    ),
    (
        "15",
        "every stage lies to the right",
        lambda r: [
            (
                r.results.step_flops(WIDE) / r.counted(stage, "dram_bytes"),
                r.card("ceiling/fp32") / r.card("ceiling/memory"),
            )
            for stage in FP32_STAGES
        ],
    ),
    ("15", "is nearly full", lambda r: [(walk(r, "v3.tiled", "l1"), 85), (5, walk(r, "v3.tiled", "dram"))]),
    ("15", "full of warps", lambda r: [(walk(r, "v3.tiled", "occupancy"), 85)]),
    ("16", "even beats the prediction", lambda r: [(1, r.over_prediction("v4.resident"))]),
    ("16", "shorter than the sum of its kernels", lambda r: [(r.busy(SMALL, "v4.graph"), r.step(SMALL, "v4.graph"))]),
    ("16", "no faster than before", lambda r: [(1.1, r.gain_in(WIDE, "v4.resident", GEMMS))]),
    (
        "17",
        "slowest of the three at every stage in FP32",
        lambda r: [
            (r.convolution(stage, "backward"), r.convolution(stage, other))
            for stage in FP32_STAGES
            for other in ("forward", "(gradient|update)")
        ],
    ),
    ("18", "The CNN gains less", lambda r: [(r.gain(SMALL, "v4.onchip"), r.gain(CNN, "v4.onchip"))]),
    ("18", "loses badly", lambda r: [(0.5, r.gain(WIDE, "v4.onchip"))]),
    ("19", "win with many small models", lambda r: [(r.over_jax_on_many(128)[0], 1)]),
    ("19", "JAX wins on the widest", lambda r: [(1, r.over_jax_on_many(runs)[-1]) for runs in (8, 128)]),
    (
        "comparisons",
        "still passes 99%",
        lambda r: [(0.01, 1 - r.one_epoch(one, "accuracy")) for one in ("smoothed", "narrow")],
    ),
]


class Claims(unittest.TestCase):
    def test_each_is_on_its_page(self):
        for page, words, _ in CLAIMS:
            (path,) = [path for path in pages.PAGES if path.name.startswith(page)]
            prose = re.sub(r"\s+", " ", pages.BLOCK.sub("", path.read_text(encoding="utf-8")))
            self.assertTrue(words in prose, f"{path.name} no longer says '{words}'")

    def test_each_holds(self):
        ratios = Ratios(Results(PUBLISHED))
        for page, words, pairs in CLAIMS:
            with self.subTest(page=page, words=words):
                for greater, less in pairs(ratios):
                    self.assertGreater(greater, MARGIN * less)

    def test_every_step_gains_on_the_wide_mlp(self):
        ladder = Results(PUBLISHED).ladder(WIDE)
        for stage in LADDER[LADDER.index("v3.batched") : LADDER.index("v4.resident") + 1]:
            self.assertGreater(gain_of(stage, ladder), 1, stage)

    def test_the_share_of_ink_is_mnists(self):
        (path,) = ROOT.glob("data/mnist/train-images*.gz")
        pixels = gzip.decompress(path.read_bytes())[16:]
        self.assertAlmostEqual(1 - pixels.count(0) / len(pixels), evidence.INK, places=2)


if __name__ == "__main__":
    unittest.main()
