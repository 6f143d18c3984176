"""From a raw table to a submission."""

import gzip
import json
import random
import resource
import unittest

from files import clusters, predictions, table, write
from program import WithFolder, result_of, run


class Tables(WithFolder):
    def setUp(self):
        super().setUp()
        self.rng, self.weights = random.Random(0), self.folder / "w"
        self.data = table(self.folder / "t.csv", ["a", "b", "label"], clusters(self.rng, 300))

    def test_a_raw_table_becomes_a_submission(self):
        def row(i):
            sex, age = self.rng.choice(["m", "f"]), self.rng.choice(["", "NA", self.rng.randint(1, 80)])
            return [900 + i, f"Name {i}", sex, age, int(sex == "f"), int(sex == "f")]

        rows = [row(i) for i in range(300)]
        train = table(self.folder / "train.csv", ["RowId", "Name", "Sex", "Age", "Leak", "Lived"], rows[:200])
        test = table(self.folder / "test.csv", ["RowId", "Name", "Sex", "Age"], [row[:4] for row in rows[200:]])
        job = ["train", "--data", train, "--label", "Lived", "--drop", "Leak", "--save", self.weights]
        self.assertEqual(run(*job).stdout.splitlines()[0], "label column Lived; 2 classes: 0, 1")
        said = result_of(*job)["data"]
        self.assertEqual(
            [said[key] for key in ["label", "task", "classes", "dropped", "encoded", "imputed"]],
            ["Lived", "classification", ["0", "1"], ["Leak", "RowId", "Name"], ["Sex"], ["Age"]],
        )
        submission = predictions("--weights", self.weights, test, "--id", "RowId")
        self.assertEqual(submission, [{"RowId": str(row[0]), "Lived": str(row[5])} for row in rows[200:]])
        for answer in predictions("--weights", self.weights, test, "--probabilities"):
            self.assertAlmostEqual(float(answer["0"]) + float(answer["1"]), 1, places=4)
            self.assertAlmostEqual(float(answer[answer["label"]]), float(answer["probability"]), places=3)

    def test_evaluate_says_what_it_scored_with_precision_recall_and_f1(self):
        result_of("train", "--data", self.data, "--epochs", 1, "--save", self.weights)
        scored = result_of("evaluate", "--weights", self.weights, "--data", self.data)
        self.assertEqual((scored["scored"], scored["samples"]), ("all", 300))
        matrix = scored["confusion"]
        for c, one in enumerate(scored["classes"]):
            precision, recall = matrix[c][c] / sum(row[c] for row in matrix), matrix[c][c] / sum(matrix[c])
            self.assertAlmostEqual(one["precision"], precision)
            self.assertAlmostEqual(one["recall"], recall)
            self.assertAlmostEqual(one["f1"], 2 / (1 / precision + 1 / recall))
        self.assertAlmostEqual(scored["macro"]["f1"], sum(one["f1"] for one in scored["classes"]) / 3)

    def test_no_class_vanishes_silently(self):
        ordered = table(self.folder / "s.csv", ["a", "b", "label"], sorted(clusters(self.rng, 300), key=lambda r: r[2]))
        self.assertIn("every sample of 'c' (80 samples)", run("train", "--data", ordered, "--limit", 100).stderr)
        other = table(self.folder / "o.csv", ["a", "b", "label"], [[1, 2, "a"], [1, 2, "d"], [1, 2, "d"]])
        self.assertIn("'d' (2 samples)", run("train", "--data", self.data, "--test-data", other).stderr)

    def test_warnings_come_only_where_they_are_due(self):
        self.assertNotIn("guessing", run("train", "--data", self.data).stderr)
        wild = ["train", "--limit", 2000, "--epochs", 2, "--lr", 50]
        self.assertRegex(run(*wild, "--precision", "fp32").stderr, "(guessing|loss rose).*lower --lr")
        self.assertRegex(run(*wild).stderr, "(guessing|diverged).*lower --lr")  # it overflows FP16
        self.assertIn("using 2, not 1", run("train", "--data", self.data, "--epochs", 1, "--epochs", 2).stderr)

    def test_a_wild_test_cell_is_named_and_costs_nothing(self):
        test = table(self.folder / "test.csv", ["a", "b", "label"], [[4, 0, "a"], [-3.4e38, 0, "b"], [0, 4, "b"]])
        done = run("train", "--data", self.data, "--test-data", test, "--save", self.weights, "--json")
        self.assertIn("test.csv: line 3", done.stderr)
        self.assertEqual(json.loads(done.stdout)["test"]["accuracy"], 1)
        for command in [["predict", test], ["evaluate", "--data", test]]:
            done = run(*command, "--weights", self.weights)
            self.assertIn("test.csv: line 3", done.stderr)
            self.assertNotIn("nan", done.stdout.replace(str(test), ""))

    def test_predict_and_evaluate_say_what_has_drifted_and_take_labels_in_any_case(self):
        result_of("train", "--data", self.data, "--save", self.weights)
        rows = [[1000 * a, b, label.upper()] for a, b, label in clusters(self.rng, 50)]
        other = table(self.folder / "o.csv", ["A", "b", "label"], rows)
        for command in [["predict"], ["evaluate", "--data"]]:
            self.assertNotIn("column", run(*command, self.data, "--weights", self.weights).stderr)
            done = run(*command, other, "--weights", self.weights)
            self.assertEqual((done.returncode, done.stderr.count("column")), (0, 1), done.stderr)
            self.assertRegex(done.stderr, r"column a: \d+ of 50 values lie outside the training range")

    def test_the_csv_keeps_the_digits_in_which_large_targets_differ(self):
        rows = [[a, 1.7e9 + 10 * a] for a, _, _ in clusters(self.rng, 300)]
        data = table(self.folder / "r.csv", ["a", "target"], rows)
        result_of("train", "--data", data, "--save", self.weights)
        exact = result_of("predict", "--weights", self.weights, data)["predictions"]
        for printed, row in zip(predictions("--weights", self.weights, data), exact, strict=True):
            self.assertAlmostEqual(float(printed["value"]), row["values"][0], delta=1e-4)

    def test_many_text_columns_are_encoded_a_batch_at_a_time(self):
        rows = [[f"w{self.rng.randrange(250)}" for _ in range(20)] + [i % 2] for i in range(30000)]
        data = table(self.folder / "m.csv", [*"abcdefghijklmnopqrst", "label"], rows)
        job = ["--stage", "v1.openmp", "--threads", 1]
        result_of("train", "--data", data, "--model", "dense2", "--epochs", 0, "--save", self.weights, *job)
        cap = lambda: resource.setrlimit(resource.RLIMIT_DATA, (150 << 20, 150 << 20))  # noqa: E731
        for command in [["predict"], ["evaluate", "--data"]]:  # all at once, they would take 600 MB
            done = run(*command, data, "--weights", self.weights, *job, preexec_fn=cap)
            self.assertEqual(done.returncode, 0, done.stderr)

    def test_patience_keeps_the_best_epoch_even_across_a_resumption(self):
        noise = [[round(self.rng.random(), 3) for _ in range(20)] + ["ab"[i % 2]] for i in range(100)]
        data = ["--data", table(self.folder / "n.csv", [], noise), "--validation", 0.25, "--schedule", "constant"]
        data += ["--model", "mlp"]
        job, checkpoint = ["train", *data, "--patience", 3], self.folder / "c"
        result = result_of(*job, "--save", self.weights)
        losses = [epoch["validation"]["loss"] for epoch in result["epochs"]]
        best = result["best_epoch"]
        self.assertEqual(result["data"]["samples"], {"train": 60, "validation": 20, "test": 20})
        self.assertEqual((losses.index(min(losses)) + 1, len(losses)), (best, best + 3))
        result_of("train", *data, "--epochs", best, "--save", self.folder / "short")
        result_of(*job, "--epochs", best + 1, "--checkpoint", checkpoint)
        result_of(*job, "--epochs", 100, "--resume", checkpoint, "--save", self.folder / "resumed")
        for other in ["short", "resumed"]:
            self.assertEqual((self.folder / other).read_bytes(), self.weights.read_bytes(), other)

    def test_a_sweep_cross_validates_every_combination_and_trains_the_best_on_all_rows(self):
        models, job = ["dense4,relu,dense3", "dense3"], ["--data", self.data, "--epochs", 5]
        grid = ["--model", models[0], "--model", models[1], "--batch", 16, "--batch", 64, "--optimizer", "sgd,adam"]
        result = result_of("sweep", *job, *grid, "--folds", 3, "--save", self.weights)
        settings = result["settings"]
        self.assertEqual(
            sorted((one["model"], one["batch"], one["optimizer"]) for one in settings),
            sorted((model, batch, name) for model in models for batch in [16, 64] for name in ["sgd", "adam"]),
        )
        self.assertEqual({tuple(one["fold"] for one in setting["runs"]) for setting in settings}, {(1, 2, 3)})
        best = [word for key in ["model", "batch", "optimizer"] for word in [f"--{key}", settings[0][key]]]
        result_of("train", *job, *best, "--save", self.folder / "alone")
        self.assertEqual((self.folder / "alone").read_bytes(), self.weights.read_bytes())

    def test_width_costs_no_more_than_its_share(self):
        def cpu_seconds(*arguments):
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            result_of(*arguments, "--stage", "v1.sequential")
            return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

        names = [f"c{i}" for i in range(60000)]
        wide = table(self.folder / "w.csv", [*names, "label"], [[i + 0.5] * 60000 + ["ab"[i % 2]] for i in range(5)])
        self.assertLess(cpu_seconds("train", "--data", wide, "--model", "dense2", "--save", self.weights), 4)
        mirrored = table(self.folder / "m.csv", names[::-1], [[0.5] * 60000])
        self.assertLess(cpu_seconds("predict", "--weights", self.weights, mirrored), 4)

        bomb = write(self.folder / "b.csv.gz", gzip.compress(b"1," * 30_000_000 + b"1\n"))
        cap = lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))  # noqa: E731
        self.assertIn("limit of 1048576 columns", run("train", "--stage", "v1", "--data", bomb, preexec_fn=cap).stderr)


if __name__ == "__main__":
    unittest.main()
