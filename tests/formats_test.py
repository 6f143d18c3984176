"""Users' own files, through train, evaluate and predict. Every file is written here."""

import csv
import io
import math
import random
import resource
import struct
import unittest
import zlib

from files import HAS_NPZ, MNIST, digits, npz, png, predictions, write
from program import WithFolder, result_of, run


class Formats(WithFolder):
    def test_every_format_trains_to_the_same_weights(self):
        arrays = {}
        for split, samples in [("train", digits("train", 200)), ("test", digits("t10k", 50))]:
            samples.sort(key=lambda sample: sample[0])  # the order of folders of pictures
            count, labels, pixels = len(samples), bytes(s[0] for s in samples), b"".join(s[1] for s in samples)
            write(self.folder / f"idx/{split}-images-idx3-ubyte", struct.pack(">4I", 0x803, count, 28, 28) + pixels)
            write(self.folder / f"idx/{split}-labels-idx1-ubyte", struct.pack(">2I", 0x801, count) + labels)
            for name, row in [("first", lambda y, x: [y, *x]), ("last", lambda y, x: [*x, y])]:
                write(self.folder / f"{name}/{split}.csv", "".join(",".join(map(str, row(*s))) + "\n" for s in samples))
            for i, (label, image) in enumerate(samples):
                rows = [image[28 * y : 28 * y + 28] for y in range(28)]
                write(self.folder / f"png/{split}/{label}/{i:03}.png", png(rows, 28))
            write(self.folder / f"png/{split}/3/.DS_Store", "stray")
            by_column = b"".join(pixels[28 * y + x :: 784] for x in range(28) for y in range(28))
            arrays[f"x_{split}"] = ("|u1", (count, 28, 28), by_column, "fortran")
            arrays[f"y_{split}"] = ("<i8", (count,), struct.pack(f"<{count}q", *labels))
        npz(self.folder / "keras.npz", **arrays)
        results = []
        for name in ["idx", "first", "last", "png"] + ["keras.npz"] * HAS_NPZ:
            saved = self.folder / "w"
            test = result_of("train", "--data", self.folder / name, "--model", "cnn", "--epochs", 2, "--save", saved)[
                "test"
            ]
            results.append((test, saved.read_bytes()))
            self.assertTrue(results[-1] == results[0], name)

    @unittest.skipUnless(HAS_NPZ, "built without libzip")
    def test_medmnist_is_read_and_other_archives_are_refused_by_name(self):
        images, path = ("|u1", (10, 28, 28, 3), bytes(23520)), self.folder / "a.npz"
        npz(path, train_images=images, train_labels=("|u1", (10, 1), bytes([0, 1] * 5)))
        self.assertIn("conv24k5", result_of("train", "--data", path, "--model", "cnn", "--epochs", 1)["model"])
        npz(path, train_images=images, train_labels=("|u1", (10, 2), bytes([1, 1] * 10)))
        self.assert_refused(["train", "--data", path], "'train_labels': has 2 labels a sample; multi-label")
        npz(path, x_train=("|O", (1,), b"pickle"))
        self.assert_refused(["train", "--data", path], "'x_train': is an object array")

    def test_regression_answers_in_the_targets_units_and_finds_columns_by_name(self):
        rng, weights = random.Random(0), self.folder / "w"
        rows = [(rng.uniform(20, 200), rng.randint(1, 5)) for _ in range(500)]
        lines = [f"{area},{rooms},{round(3000 * area + 9000 * rooms)}\n" for area, rooms in rows]
        data = write(self.folder / "homes.csv", "area,rooms,price\n" + "".join(lines))
        self.assertIsNone(result_of("train", "--data", data, "--loss", "mse", "--save", weights)["test"]["accuracy"])
        self.assertLess(result_of("evaluate", "--weights", weights, "--data", data)["rmse"], 5000)
        new = write(self.folder / "new.csv", "rooms;street;area\n2;High St;100,0\n")
        self.assertAlmostEqual(float(predictions("--weights", weights, new)[0]["value"]), 318000, delta=6000)
        self.assert_refused(["predict", "--weights", weights, write(new, "rooms,size\n2,1\n")], "column 'area'")

    def test_labels_come_back_as_text_and_never_as_formulas(self):
        labels, weights = ["=1+1", '@a,"b"', "-5", "007"], self.folder / "w"
        text = io.StringIO()
        csv.writer(text).writerows([["x1", "label"]] + [[i % 4 + i / 999, labels[i % 4]] for i in range(200)])
        data = write(self.folder / "t.csv", text.getvalue())
        result_of("train", "--data", data, "--save", weights)
        answers = [row["label"] for row in predictions("--weights", weights, data)[:4]]
        self.assertEqual(answers, ["'=1+1", '\'@a,"b"', "-5", "007"])

    def test_oversized_files_are_refused_within_a_gigabyte(self):
        packer = zlib.compressobj(9, wbits=31)
        bomb = b"".join(packer.compress(bytes(1 << 20)) for _ in range(64)) + packer.flush()
        write(self.folder / "pictures/a/1.png", png([b"x"], 60000, height=60000))
        for data, text in [
            (write(self.folder / "bomb.gz", bomb * 32), "200 times"),
            (self.folder / "pictures", "limit"),
        ]:
            cap = lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))  # noqa: E731
            done = run("train", "--stage", "v1", "--data", data, preexec_fn=cap, timeout=20)
            self.assertEqual(done.returncode, 2, done.stderr)
            self.assertIn(text, done.stderr)


class Digits(WithFolder):
    def test_a_cnn_reads_kaggle_rows_and_redrawn_digits(self):
        weights, samples, rng = self.folder / "w", digits("t10k", 200), random.Random(0)
        trained = result_of("train", "--model", "cnn", "--limit", 20000, "--epochs", 1, "--save", weights)
        scored = result_of("evaluate", "--weights", weights)
        self.assertAlmostEqual(scored["accuracy"], trained["test"]["accuracy"], delta=0.002)
        self.assertEqual([sum(row) for row in scored["confusion"]], [one["samples"] for one in scored["classes"]])
        self.assertEqual(sum(scored["confusion"][i][i] for i in range(10)), round(scored["accuracy"] * 10000))

        def share_right(*inputs):
            answers = predictions("--weights", weights, *inputs)[:200]
            return sum(int(row["label"]) == s[0] for row, s in zip(answers, samples, strict=True)) / 200

        rows = [[f"pixel{i}" for i in range(784)]] + [image for _, image in samples]
        kaggle = write(self.folder / "test.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
        self.assertGreater(share_right(kaggle), 0.95)
        self.assertEqual(share_right(kaggle), share_right(MNIST / "t10k-images-idx3-ubyte.gz"))
        self.assert_refused(["train", "--data", kaggle], "the labels are missing")

        # Dark on light, enlarged and off centre: grey, blue, ink on transparency, and 16 bits.
        styles = [
            (0, 8, lambda ink: [230 - ink * 3 // 4]),
            (2, 8, lambda ink: [240 - ink * 7 // 8, 240 - ink * 7 // 8, 220]),
            (4, 8, lambda ink: [0, ink]),
            (0, 16, lambda ink: [255 - ink, 0]),
        ]
        for i, (_, image) in enumerate(samples):
            scale, top, left = rng.uniform(2, 3.5), rng.randint(0, 30), rng.randint(0, 50)
            colour_type, depth, pixel = styles[i % 4]
            shades = [bytes(pixel(ink)) for ink in range(256)]
            ys, xs = (
                [math.floor((at - start) / scale) for at in range(size)] for start, size in [(top, 130), (left, 150)]
            )
            rows = [b"".join(shades[image[28 * y + x] if 0 <= y < 28 and 0 <= x < 28 else 0] for x in xs) for y in ys]
            write(self.folder / f"drawn/{i:03}.png", png(rows, 150, colour_type, depth))
        print("redrawn digits right:", share_right(self.folder / "drawn"))
        self.assertGreaterEqual(share_right(self.folder / "drawn"), 0.95)
        self.assertLess(share_right("--raw", self.folder / "drawn"), 0.5)


if __name__ == "__main__":
    unittest.main()
