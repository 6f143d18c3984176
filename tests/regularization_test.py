"""Batch norm, dropout, residuals, augmentation and weighted targets, from the command line."""

import random
import unittest

from program import SMALL, WithFolder, result_of, run

RESIDUAL = "conv6k5s2,bn,relu,pool2,res(conv6k3p1,bn,relu),dropout0.2,dense10"
EVERYTHING = ["--augment", "flip,shift2", "--label-smoothing", 0.1, "--class-weights", "balanced"]
WHITENED = "whiten2,silu,conv6k3s2,pool2,bn,silu,dense20,silu,dense10"
MUON = ["--optimizer", "muon", "--init", "dirac", "--augment", "altflip,shift1,reflect", "--test-augment", "shift1"]


class Training(WithFolder):
    def test_a_resumed_run_has_the_bits_of_an_unbroken_one(self):
        job, checkpoint = ["--limit", 513, "--model", RESIDUAL], self.folder / "c"
        whole = result_of("train", *job, *EVERYTHING, "--epochs", 3, "--save", self.folder / "whole")
        self.assertEqual((whole["model"], whole["steps_per_epoch"]), (RESIDUAL, 4))
        result_of("train", *job, *EVERYTHING, "--epochs", 1, "--checkpoint", checkpoint)
        self.assert_refused(["train", *job, "--resume", checkpoint, "--augment", "none"], "with augmentation")
        result_of("train", *job, "--epochs", 3, "--resume", checkpoint, "--save", self.folder / "resumed")
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "whole").read_bytes())

    def test_the_saved_model_scores_as_the_trained_one_did(self):
        weights = self.folder / "w"
        job = ["--limit", 2000, "--model", RESIDUAL, "--optimizer", "adam", "--lr", 0.02, "--save", weights]
        flipped = result_of("train", *job, "--test-flip")["test"]
        self.assertEqual(result_of("evaluate", "--weights", weights)["accuracy"], flipped["accuracy"])
        plain = result_of("evaluate", "--weights", weights, "--no-test-flip")["accuracy"]
        self.assertGreater(plain, max(0.85, flipped["accuracy"] + 0.05))  # a digit's mirror image misleads

    def test_airbench_learns_from_few_pictures(self):
        job = ["--limit", 400, "--model", "airbench", "--epochs", 3, "--batch", 50, "--test-augment", "none"]
        self.assertGreater(result_of("train", *job)["test"]["accuracy"], 0.9)

    def test_muon_resumes_to_the_bit_with_its_whitening_and_its_views(self):
        job, checkpoint = ["--limit", 300, "--model", WHITENED], self.folder / "c"
        whole = result_of("train", *job, *MUON, "--epochs", 3, "--save", self.folder / "whole")
        result_of("train", *job, *MUON, "--epochs", 1, "--checkpoint", checkpoint)
        result_of("train", *job, "--epochs", 3, "--resume", checkpoint, "--save", self.folder / "resumed")
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "whole").read_bytes())
        losses = [
            result_of("evaluate", "--weights", self.folder / "whole", *views)["loss"]
            for views in ([], ["--test-augment", "shift1"], ["--test-augment", "none"])
        ]
        self.assertAlmostEqual(losses[0], whole["test"]["loss"], 4)
        self.assertEqual([loss == losses[0] for loss in losses], [True, True, False])

    def test_balanced_weights_find_a_rare_class(self):
        draw, table, weights = random.Random(0), self.folder / "t.csv", self.folder / "w"
        rows = [f"{draw.gauss(i % 20 == 0, 1):.3f},{'rare' if i % 20 == 0 else 'usual'}" for i in range(2000)]
        table.write_text("\n".join(["x,label", *rows]))
        recalls = []
        for weighting in ("none", "balanced"):
            result_of("train", "--data", table, "--epochs", 5, "--class-weights", weighting, "--save", weights)
            classes = result_of("evaluate", "--weights", weights, "--data", table)["classes"]
            recalls += [row["recall"] for row in classes if row["label"] == "rare"]
        self.assertLess(recalls[0], 0.2)
        self.assertGreater(recalls[1], 0.5)

    def test_a_sample_that_is_left_over_under_bn_is_mentioned(self):
        done = run("train", "--limit", 129, "--epochs", 1, "--model", "dense9,bn,dense10", "--stage", "v1")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("each epoch leaves out its last sample", done.stderr)

    def test_bad_input_is_refused_with_its_reason(self):
        table = self.folder / "t.csv"
        table.write_text("x,z,y\n" + "".join(f"{i},{i % 7},{i / 3}\n" for i in range(40)))
        for job, text in [
            (["--model", "dense9,bn,dense10", "--batch", 1], "layer 2 'bn': it cannot train on a batch of one"),
            (["--model", "dropout1,dense10"], "layer 1 'dropout1': the share that it drops must be"),
            (["--augment", "shift28"], "--augment shift28 would move a 28x28 picture out of sight"),
            (["--augment", "rotate"], "--augment: 'rotate' is not flip, shiftN"),
            (["--label-smoothing", 1], "--label-smoothing: '1' is not a number"),
            (["--label-smoothing", 0.1, "--loss", "mse"], "--label-smoothing needs classes and cross-entropy"),
            (["--data", table, "--class-weights", "balanced"], "--class-weights needs classes"),
            (["--data", table, "--augment", "flip"], "--augment is for pictures, but each sample is a row"),
            (["--data", table, "--test-flip"], "--test-flip is for pictures"),
            (["--test-augment", "shift28"], "--test-augment shift28 would move a 28x28 picture out of sight"),
            (["--model", "dense9,dense10", "--nesterov"], "--nesterov needs a --momentum above 0"),
            (["--bn-lr-factor", 9], "--bn-lr-factor is Muon's; add --optimizer muon"),
        ]:
            with self.subTest(job):
                self.assert_refused(["train", *SMALL, "--stage", "v1", *job], text)


if __name__ == "__main__":
    unittest.main()
