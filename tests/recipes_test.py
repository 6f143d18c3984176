"""With no flag for the recipe, training works; and a run that does not work says so, and saves nothing."""

import random
import struct
import unittest

from files import table, write
from program import WithFolder, result_of, run


class Defaults(WithFolder):
    def setUp(self):
        super().setUp()
        self.rng, self.weights = random.Random(0), self.folder / "w"
        rows = [[round(self.rng.gauss(0, 1), 3) for _ in range(10)] for _ in range(3000)]
        self.line = table(self.folder / "t.csv", [*"abcdefghij", "target"], [[*x, round(sum(x), 3)] for x in rows])

    def test_layers_and_a_warm_start_get_the_tables_recipe(self):
        job = ["train", "--data", self.line]
        preset = result_of(*job, "--model", "mlp", "--save", self.weights)
        self.assertEqual(result_of(*job, "--model", "dense128,relu,dense1")["test"], preset["test"])
        self.assertLess(result_of(*job, "--weights", self.weights)["test"]["rmse"], 0.2)
        with_sgd = result_of(*job, "--model", "dense1", "--momentum", 0.5)
        self.assertLess(with_sgd["test"]["rmse"], 0.01)

    def test_an_mlp_is_stable_on_large_colour_pictures(self):
        """Most of a photograph's variance is its brightness, and so is theirs."""
        count, pixels = 600, 3 * 48 * 48
        labels = bytes(self.rng.randrange(2) for _ in range(count))
        shades = [self.rng.randrange(200) for _ in labels]
        images = b"".join(
            bytes([shade + 30 * label, shade + 30 * (1 - label)]) * (pixels // 16) + bytes([shade]) * (pixels * 7 // 8)
            for shade, label in zip(shades, labels, strict=True)
        )
        write(self.folder / "set/train-images-idx3-ubyte", struct.pack(">5I", 0x804, count, 3, 48, 48) + images)
        write(self.folder / "set/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, count) + labels)
        result = result_of("train", "--data", self.folder / "set", "--epochs", 40)
        self.assertLess(max(epoch["loss"] for epoch in result["epochs"]), 1)
        self.assertGreater(result["test"]["accuracy"], 0.95)

    def test_a_run_that_ends_far_worse_than_it_began_fails(self):
        plain = ["train", "--data", self.line, "--model", "mlp"]
        job = [*plain, "--schedule", "constant", "--epochs", 3, "--precision", "fp32"]
        self.assert_refused([*job, "--lr", 100, "--save", self.weights], "the loss rose from", 1)
        self.assertFalse(self.weights.exists())
        result_of(*plain, "--save", self.weights)
        before = self.weights.read_bytes()
        again = [*job, "--weights", self.weights, "--save", self.weights]
        self.assert_refused([*again, "--lr", 30], "the loss rose from 0.00", 1)
        self.assertEqual(self.weights.read_bytes(), before)
        self.assertEqual(run(*again, "--lr", 0.02).returncode, 0)  # worse than it was, but still of use

    def test_a_label_with_one_value_is_refused(self):
        data = table(self.folder / "one.csv", ["a", "label"], [[i / 7, "yes"] for i in range(20)])
        self.assert_refused(["train", "--data", data], "the label has only one class, 'yes'")


if __name__ == "__main__":
    unittest.main()
