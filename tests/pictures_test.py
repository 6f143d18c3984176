"""Pictures of any kind and range, and PyTorch's weights for them."""

import os
import random
import struct
import unittest
import zlib
from itertools import groupby

from files import HAS_BMP, digits, lines_of, png, predictions, safetensors, table, write
from program import WithFolder, result_of, run

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def interlaced_png(lines):
    """With 16 bits, and a gamma that is not to be applied."""
    rows = [line[x::across] for y, x, down, across in ADAM7 for line in lines[y::down]]
    pixels = b"".join(b"\0" + bytes(half for value in row for half in (value, value)) for row in rows)
    header = chunk(b"IHDR", struct.pack(">2I5B", 28, 28, 16, 0, 0, 0, 1)) + chunk(b"gAMA", struct.pack(">I", 100000))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(pixels)) + chunk(b"IEND", b"")


def bmp(lines, bits, top_down=False, in_runs=False):
    palette = b"".join(bytes([255 - i] * 3 + [0]) for i in range(256)) if bits == 8 else b""
    pixel = (lambda value: [255 - value]) if bits == 8 else (lambda value: [value] * (bits // 8))
    pixels = bytes(byte for line in (lines if top_down else lines[::-1]) for value in line for byte in pixel(value))
    if in_runs:
        runs = (b"".join(bytes([len(list(run)), 255 - value]) for value, run in groupby(line)) for line in lines[::-1])
        pixels = b"\0\0".join(runs) + b"\0\1"
    header = struct.pack("<IiiHHI20x", 40, 28, -28 if top_down else 28, 1, bits, in_runs)
    return b"BM" + struct.pack("<8xI", 54 + len(palette)) + header + palette + pixels


class Pictures(WithFolder):
    def setUp(self):
        super().setUp()
        self.weights, self.samples = self.folder / "w", digits("train", 1500)

    def train_on(self, rows, *flags, name="t.csv"):
        data = table(self.folder / name, [], [[label, *pixels] for label, pixels in rows])
        return result_of("train", "--data", data, "--label", 1, "--save", self.weights, *flags)["test"]["accuracy"]

    def as_folders(self, name, samples):
        for i, (label, image) in enumerate(samples):
            write(self.folder / f"{name}/{label}/{i}.png", png(lines_of(image), 28))
        return self.folder / name

    def logits(self, *arguments):
        return [row["logits"] for row in result_of("predict", "--weights", self.weights, *arguments)["predictions"]]

    def test_a_preset_learns_any_range_and_predict_matches_it(self):
        plain, own = self.train_on(self.samples), self.as_folders("own", digits("t10k", 100))
        for name, scaled in [
            ("0 to 16", lambda v: v // 15),
            ("0 and 1", lambda v: v // 128),
            ("to 1", lambda v: v / 255),
        ]:
            self.assertGreater(self.train_on((y, map(scaled, x)) for y, x in self.samples), plain - 0.05, name)
            self.assertGreater(result_of("evaluate", "--weights", self.weights, "--data", own)["accuracy"], 0.75, name)
        self.assertGreater(self.train_on((y, [240 - v // 6 for v in x]) for y, x in self.samples), plain - 0.05)
        self.assertIn("--normalize 0.", run("train", "--data", self.folder / "t.csv", "--model", "dense10").stderr)

    def test_emnist_as_csv_is_upright_and_small_pictures_suit_the_cnn(self):
        self.train_on(self.samples[:200], "--epochs", 1)
        upright = self.weights.read_bytes()
        by_column = [(y, [x[28 * j + i] for i in range(28) for j in range(28)]) for y, x in self.samples[:200]]
        self.train_on(by_column, "--epochs", 1, name="emnist-digits.csv")
        self.assertEqual(self.weights.read_bytes(), upright)
        corners = [28 * i + j for i in range(2, 26, 3) for j in range(2, 26, 3)]
        small = [(y, [sum(x[c + d] for d in (0, 1, 28, 29)) // 64 for c in corners]) for y, x in self.samples]
        self.assertGreater(self.train_on(small, "--model", "cnn"), 0.8)

    def test_every_encoding_gives_the_same_pixels(self):
        self.train_on(self.samples[:100], "--epochs", 1)
        lines = lines_of(self.samples[0][1])
        bitmaps = [bmp(lines, 8), bmp(lines, 8, in_runs=True), bmp(lines, 24), bmp(lines, 32, top_down=True)]
        files = [png(lines, 28), interlaced_png(lines), *bitmaps * HAS_BMP]
        logits = self.logits("--raw", *(write(self.folder / f"p{i}", file) for i, file in enumerate(files)))
        self.assertEqual(logits, [logits[0]] * len(files))

    @unittest.skipUnless(HAS_BMP, "built without gdk-pixbuf")
    def test_a_bmp_that_is_cut_off_or_huge_is_refused(self):
        self.train_on(self.samples[:100], "--epochs", 1)
        whole = bmp(lines_of(self.samples[0][1]), 24)
        huge = whole[:18] + struct.pack("<2i", 20000, 20000) + whole[26:]
        for contents, text in [(whole[:-100], "cut off"), (huge, "the limit is")]:
            self.assert_refused(["predict", "--weights", self.weights, write(self.folder / "p.bmp", contents)], text)

    def test_the_usual_size_is_taken_unless_one_is_given(self):
        folder = self.as_folders("set", self.samples[:40])
        write(folder / "0/!icon.png", png([b"abc"] * 3, 3))
        job = ["train", "--data", folder, "--epochs", 0]
        self.assertEqual(result_of(*job)["data"]["shape"], [1, 28, 28])
        self.assertEqual(result_of(*job, "--size", "10x14")["data"]["shape"], [1, 10, 14])
        self.assert_refused(["train", "--size", "10x14"], "--size 10x14 does not fit samples of 1x28x28")

    def test_faint_sixteen_bits_and_light_strokes_keep_their_signal(self):
        for name, colour_type, depth, pixel in [
            ("dim", 0, 16, lambda ink: struct.pack(">H", ink // 2)),
            ("offset", 0, 16, lambda ink: struct.pack(">H", 30720 + ink)),
            ("white", 4, 8, lambda ink: bytes([255, ink])),
        ]:
            for i, (label, image) in enumerate(self.samples[:500]):
                lines = [b"".join(map(pixel, line)) for line in lines_of(image)]
                write(self.folder / f"{name}/{label}/{i}.png", png(lines, 28, colour_type, depth))
            data = ["--data", self.folder / name]
            self.assertGreater(result_of("train", *data, "--save", self.weights)["test"]["accuracy"], 0.75, name)
            self.assertGreater(result_of("evaluate", *data, "--weights", self.weights)["accuracy"], 0.9, name)

    def test_pictures_of_another_format_are_named(self):
        write(self.folder / "set/cat/1.webp", b"RIFF\0\0\0\0WEBPVP8 ")
        write(self.folder / "set/dog/1.webp", b"RIFF\0\0\0\0WEBPVP8 ")
        self.assert_refused(["train", "--data", self.folder / "set"], "1.webp: is a WebP picture; convert it")

    def test_a_bias_before_batch_norm_or_none_at_all(self):
        """(2 * pixel + 3 - 1) / sqrt(4), and then times 5 without a bias."""
        layers = {"fc1.weight": ((1, 1), [2]), "fc1.bias": ((1,), [3]), "fc2.weight": ((2, 1), [5, -5])}
        norm = {"weight": 1, "bias": 0, "running_mean": 1, "running_var": 4 - 1e-5}
        safetensors(self.weights, layers | {f"norm.{key}": ((1,), [value]) for key, value in norm.items()})
        row = write(self.folder / "x", struct.pack(">3If", 0xD02, 1, 1, 7))
        (logits,) = self.logits("--model", "dense1,bn,dense2", row)
        self.assertAlmostEqual(logits[0], 40, places=3)

    def test_split_folders_with_damaged_files_and_awkward_names(self):
        names = [os.fsdecode(b"caf\xe9"), "\x1b[31m\x9bred"]
        samples = [(names[i % 2], image) for i, (_, image) in enumerate(self.samples[:30])]
        train = self.as_folders("set/training_set", samples[:20])
        self.as_folders("set/Test", samples[20:])
        write(train / names[0] / "cut.png", png(lines_of(samples[0][1]), 28)[:60])
        write(train / names[0] / "notes.txt", "text")
        done = run("train", "--data", self.folder / "set", "--epochs", 1, "--save", self.weights)
        self.assertIn("2 classes: \\x1b[31m\\xc2\\x9bred, caf\\xe9", done.stdout)
        self.assertRegex(done.stderr, "(?s)leaving out 1 pictures.*cut.png.*leaving out 1 '.txt'")
        scored = result_of("evaluate", "--weights", self.weights, "--data", self.folder / "set")
        self.assertEqual((scored["scored"], [one["samples"] for one in scored["classes"]]), ("test split", [5, 5]))

    def test_evaluate_scores_the_answers_that_predict_gives(self):
        self.train_on(self.samples)
        own = self.as_folders("own", [(y, bytes(230 - v // 2 for v in x)) for y, x in digits("t10k", 100)])
        right = sum(f"own/{row['label']}/" in row["input"] for row in predictions("--weights", self.weights, own))
        self.assertGreater(right, 70)
        self.assertEqual(result_of("evaluate", "--weights", self.weights, "--data", own)["accuracy"], right / 100)

        # The same weights without their metadata, as PyTorch saves them, on pictures of another size.
        self.weights.write_bytes(self.weights.read_bytes().replace(b"nnladder_format", b"some_other_name"))
        for i, (label, image) in enumerate(digits("t10k", 100)):
            write(own / f"{label}/{i}.png", png([line + bytes(9) for line in lines_of(image)], 37))
        foreign = ["--weights", self.weights, "--model", "mlp"]
        right = sum(f"own/{row['label']}/" in row["input"] for row in predictions(*foreign, own))
        self.assertEqual(result_of("evaluate", *foreign, "--data", own)["accuracy"], right / 100)

    def test_named_layers_and_normalized_input(self):
        rng, shapes = random.Random(0), [(5, 784), (5, 5), (5, 5), (3, 5)]
        layers = [([rng.gauss(0, 0.3) for _ in range(n * m)], [rng.random() for _ in range(n)]) for n, m in shapes]
        image = self.samples[0][1]
        job = [
            "--model",
            "dense5,dense5,dense5,dense3",
            "--raw",
            write(self.folder / "p.png", png(lines_of(image), 28)),
        ]

        def save_as(names):
            tensors = {}
            for name, shape, (weights, biases) in zip(names, shapes, layers, strict=True):
                tensors |= {f"{name}.weight": (shape, weights), f"{name}.bias": (shape[:1], biases)}
            safetensors(self.weights, tensors)

        expected = [(value / 255 - 0.13) / 0.3 for value in image]
        for (_, m), (weights, biases) in zip(shapes, layers, strict=True):
            expected = [b + sum(weights[i * m + j] * x for j, x in enumerate(expected)) for i, b in enumerate(biases)]
        for names in [[1, 2, 3, 4], ["module.stem", "module.fc9", "module.fc10", "module.classifier"]]:
            save_as(names)
            logits = self.logits(*job, "--normalize", "0.13,0.3", "--precision", "fp32")[0]
            for ours, theirs in zip(logits, expected, strict=True):
                self.assertAlmostEqual(ours, theirs, places=3)
        save_as(["stem", "upper", "lower", "head"])
        self.assert_refused(["predict", "--weights", self.weights, *job], "ambiguous")


if __name__ == "__main__":
    unittest.main()
