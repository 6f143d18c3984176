"""A run for which `auto` chose FP16 goes on when that overflows, on whichever GPU the program has."""

import json
import random
import unittest

from files import safetensors, table
from program import WithFolder, result_of, run

HAS_GPU = any(row["runs_here"] and row["stage"] == "v4.graph" for row in result_of("stages")["stages"])


@unittest.skipUnless(HAS_GPU, "no GPU")
class Widening(WithFolder):
    def setUp(self):
        """Weights from PyTorch, whose hidden layer passes 65,504 on one row alone. The first epoch reaches it late."""
        super().setUp()
        rng, self.checkpoint = random.Random(0), self.folder / "c"
        rows = [[round(rng.uniform(-1, 1), 3), round(rng.uniform(-1, 1), 3)] for _ in range(64)]
        rows = [[a, b, int(a > 0)] for a, b in rows]
        self.calm = table(self.folder / "calm.csv", ["a", "b", "label"], rows)
        self.wild = table(self.folder / "wild.csv", ["a", "b", "label"], [*rows[:40], [900, 0, 1], *rows[40:]])
        layers = {"1.weight": ((2, 2), [100, 0, -100, 0]), "3.weight": ((2, 2), [0, 0.01, 0.01, 0])}
        start = safetensors(self.folder / "start", layers)
        self.job = ["--weights", start, "--model", "dense2,relu,dense2", "--batch", 16, "--no-shuffle"]
        self.job += ["--epochs", 2, "--lr", 0.0001, "--schedule", "constant"]

    def train(self, data, test, *flags):
        done = run("train", "--data", data, "--test-data", test, *self.job, *flags, "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout), done.stderr

    def test_it_goes_on_from_the_step_that_overflowed(self):
        self.assertEqual(self.train(self.calm, self.calm)[0]["precision"], "fp16")
        result, notes = self.train(self.wild, self.calm, "--checkpoint", self.checkpoint)
        self.assertRegex(notes, r"FP16 overflowed at step 3 of epoch 1, so the run goes on in (tf32|fp32) on v4\.")
        self.assertIn(f"in {result['precision']} on {result['stage']}\n", notes)
        exact, _ = self.train(self.wild, self.calm, "--stage", "v1", "--precision", "fp64")
        for ours, wanted in zip([*result["epochs"], result["test"]], [*exact["epochs"], exact["test"]], strict=True):
            self.assertAlmostEqual(ours["loss"] / wanted["loss"], 1, delta=0.002)
        resumed = result_of("train", "--data", self.wild, "--test-data", self.calm, "--resume", self.checkpoint)
        self.assertEqual((resumed["precision"], resumed["test"]), (result["precision"], result["test"]))

    def test_so_it_does_if_only_the_test_overflows(self):
        result, notes = self.train(self.calm, self.wild)
        self.assertIn("FP16 overflowed in scoring", notes)
        self.assertEqual(result["test"]["accuracy"], 1)

    def test_a_precision_that_was_named_stays(self):
        job = ["train", "--data", self.wild, "--test-data", self.calm, *self.job, "--precision", "fp16"]
        self.assert_refused(job, "diverged at step 3 of epoch 1", 1)

    def test_a_run_that_diverges_in_any_format_is_told_only_that(self):
        done = run("train", "--data", self.calm, "--test-data", self.calm, "--optimizer", "sgd", "--lr", 1e30)
        self.assertEqual(done.returncode, 1)
        self.assertIn("training diverged", done.stderr)
        self.assertNotIn("FP16", done.stderr)

    def test_a_sweep_loses_no_run_to_it(self):
        done = run("sweep", "--data", self.wild, "--test-data", self.calm, *self.job, "--at-once", 1, "--json")
        self.assertIn("FP16 overflowed in 1 of the runs", done.stderr)
        self.assertEqual(json.loads(done.stdout)["settings"][0]["mean"], 1)


if __name__ == "__main__":
    unittest.main()
