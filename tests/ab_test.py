"""./run ab, on stand-ins for two builds' benchmark programs."""

import contextlib
import io
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from report import ab  # noqa: E402

# It answers as Google Benchmark does, and each run is 1% slower than its last.
STAND_IN = """#!{python}
import json, pathlib, re, sys
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
rows = {{name + "/iterations:1": row for name, row in {rows}.items()}}
rows = {{name: row for name, row in rows.items() if re.search(flags["--benchmark_filter"], name)}}
if "--benchmark_list_tests" in flags:
    sys.exit(print(*rows, sep="\\n"))
log = pathlib.Path(__file__).parents[2] / "turns"
with log.open("a") as file:
    file.write("{side}")
drift = 1 + (log.read_text().count("{side}") - 2) / 100
same = dict(run_type="iteration", real_time=1)
runs = [row | same | dict(name=name, step_us=row["step_us"] * drift) for name, row in rows.items()]
pathlib.Path(flags["--benchmark_out"]).write_text(json.dumps(dict(benchmarks=runs, context=dict(card="A card"))))
"""

ROWS = {
    "epoch/mlp:128/v1.openmp/fp32": {"step_us": 100},
    "epoch/mlp:128/v4.graph/bf16": {"step_us": 8},
    "epoch/mlp:128/v4.onchip/bf16": {"step_us": 2},
    "epoch/mlp:128/v4.onchip/fp16": {"step_us": 3},
    "epoch/cnn:256/v4.graph/bf16": {"step_us": 50},
    "epoch/cnn:256/v4.onchip/bf16": {"step_us": 60, "passed_over": 1},
}


class Ab(unittest.TestCase):
    def compare(self, changed, *works):
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        for side, rows in {"a": ROWS, "b": ROWS | changed}.items():
            program = folder / side / ab.PROGRAM
            program.parent.mkdir(parents=True)
            program.write_text(STAND_IN.format(python=sys.executable, rows=rows, side=side))
            program.chmod(0o755)
        text = io.StringIO()
        with (
            mock.patch.object(ab, "built", return_value=folder / "a" / ab.PROGRAM),
            mock.patch.object(sys, "argv", ["ab", "--build", str(folder / "b"), "--turns", "3", "old", *works]),
            contextlib.redirect_stdout(text),
            contextlib.redirect_stderr(text),
        ):
            status = ab.main()
        return status, text.getvalue(), folder / "turns"

    def test_takes_turns_on_the_stage_that_auto_takes(self):
        status, text, turns = self.compare({"epoch/mlp:128/v4.onchip/bf16": {"step_us": 2.42}}, "mlp:128", "cnn:256")
        self.assertEqual((status, turns.read_text()), (0, "abbaab"))
        self.assertIn("| mlp:128 | v4.onchip bf16 | 2.00 µs (2.0%) | 2.42 µs (2.0%) | +21.0% |", text)
        self.assertIn("| cnn:256 | v4.graph bf16 | 50.0 µs (2.0%) | 50.0 µs (2.0%) | +0.0% |", text)
        self.assertRegex(text, r"Geometric mean.* \+10.0% ")

    def test_names_a_stage_that_was_asked_for_or_has_changed(self):
        _, text, _ = self.compare({"epoch/cnn:256/v4.onchip/bf16": {"step_us": 25}}, "cnn:256", "mlp:128/v1.openmp")
        self.assertRegex(text, r"v4.graph bf16 to v4.onchip bf16 .* -50.0%")
        self.assertIn("| mlp:128/v1.openmp | v1.openmp fp32 | 100 µs", text)

    def test_a_wrong_result_has_no_time(self):
        wrong = {"step_us": 1, "error_occurred": True, "error_message": "disagrees with the reference"}
        status, text, _ = self.compare({"epoch/mlp:128/v4.onchip/bf16": wrong}, "mlp:128")
        self.assertEqual(status, 1)
        self.assertIn("epoch/mlp:128/v4.onchip/bf16: disagrees with the reference", text)

    def test_names_what_it_cannot_find(self):
        status, text, _ = self.compare({}, "mlp:129")
        self.assertEqual(status, 1)
        self.assertIn("no benchmark for 'mlp:129' runs here; the workloads are mlp:128, cnn:256", text)
        with self.assertRaisesRegex(RuntimeError, "git knows no commit 'no-such-branch'"):
            ab.built("no-such-branch")


if __name__ == "__main__":
    unittest.main()
