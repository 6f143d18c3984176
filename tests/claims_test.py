"""Holds the study's qualitative claims to the rows of every GPU. Its figures are filled in by report/quoted.py."""

import re
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from report import pages  # noqa: E402
from report.ratios import FORWARD, GEMMS, INPUT, WEIGHT, Ratios  # noqa: E402
from report.results import CNN, SMALL, WIDE, Results  # noqa: E402

CARDS = ["h100", "h200"]
PRESETS = ["mlp", "mlp-deep", "mlp-wide", "cnn", "cnn-wide"]
FP32_STAGES = ["v3.batched", "v3.tiled", "v3.padded", "v3.vectorized", "v4.fused"]
MARGIN = 1.05  # wider than the spread of these rows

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
    (
        "05",
        "still trail the input gradient",
        lambda r: [(r.large("v3.coalesced"), r.large("v3.coalesced", "backward"))],
    ),
    ("05", "Both smaller workloads lose", lambda r: [(1, r.gain(work, "v3.coalesced")) for work in (SMALL, CNN)]),
    ("06", "forward GEMMs get faster", lambda r: [(r.gain_in(WIDE, "v3.tiled", FORWARD), 1)]),
    ("06", "still slower than it was", lambda r: [(r.busy(SMALL, "v3.tiled"), r.busy(SMALL, "v3.batched"))]),
    (
        "06",
        "gains in all three directions",
        lambda r: [(r.gain_in(CNN, "v3.tiled", one), 1) for one in (FORWARD, INPUT, WEIGHT)],
    ),
    (
        "07",
        "wide MLP gains most",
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
        "nearly all of the gain",
        lambda r: [(speed, 0.85) for speed in r.speeds("vector-loads", "v3.vectorized", "fp32")],
    ),
    ("12", "epilogues are nearly free", lambda r: [(r.gain_in(WIDE, "v4.fused", GEMMS), 0.85)]),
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
    ("15", "*above* the sloping roof", lambda r: [(r.large("v4.tensor", key="FLOP/s"), 85 * r.card("ceiling/memory"))]),
    ("16", "shorter than the sum of its kernels", lambda r: [(r.busy(SMALL, "v4.graph"), r.step(SMALL, "v4.graph"))]),
    ("16", "no faster than before", lambda r: [(1.1, r.gain_in(WIDE, "v4.graph", GEMMS))]),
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

    def test_each_holds_on_every_card(self):
        for card in CARDS:
            ratios = Ratios(Results(card))
            for page, words, pairs in CLAIMS:
                with self.subTest(card=card, page=page, words=words):
                    for greater, less in pairs(ratios):
                        self.assertGreater(greater, MARGIN * less)


if __name__ == "__main__":
    unittest.main()
