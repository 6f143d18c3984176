"""Validation data, groups, and a sweep's metrics and options, from the command line."""

import random
import unittest

from program import SMALL, WithFolder, result_of, run


class Validation(WithFolder):
    def patients(self, name, first, end):
        """Each has ten rows that are nearly the same, and a label that nothing predicts."""
        rows = []
        for patient in range(first, end):
            draw = random.Random(patient)
            centre, label = [draw.gauss(0, 1) for _ in range(20)], draw.choice(["ill", "well"])
            for _ in range(10):
                rows.append(",".join([f"p{patient}", *(f"{x + draw.gauss(0, 0.05):.3f}" for x in centre), label]))
        path = self.folder / name
        path.write_text("\n".join([",".join(["patient", *(f"x{i}" for i in range(20)), "label"]), *rows]))
        return path

    def test_a_group_stays_on_one_side_of_the_test_split_and_of_each_fold(self):
        job = ["sweep", "--data", self.patients("all.csv", 0, 100), "--epochs", 20, "--folds", 3]
        for flags, is_honest in [(["--drop", "patient"], False), (["--group", "patient"], True)]:
            found = result_of(*job, *flags)
            scores = found["settings"][0]["mean"], found["best"]["test"]["accuracy"]
            self.assertEqual([score < 0.8 for score in scores], [is_honest] * 2, scores)

    def test_validation_data_is_scored_as_evaluate_scores_it(self):
        train, other, weights = self.patients("a.csv", 0, 20), self.patients("b.csv", 20, 25), self.folder / "w"
        job = ["train", "--data", train, "--model", "mlp", "--group", "patient", "--epochs", 2, "--precision", "fp32"]
        result = result_of(*job, "--validation-data", other, "--save", weights)
        self.assertEqual(result["data"]["samples"], {"train": 160, "validation": 50, "test": 40})
        scored = result_of("evaluate", "--weights", weights, "--data", other)
        self.assertAlmostEqual(result["epochs"][-1]["validation"]["loss"], scored["loss"], 4)
        self.assertEqual(result["test"], result_of(*job)["test"])

        found = result_of("sweep", *job[1:], "--validation-data", other, "--metric", "auc")
        self.assertEqual(found["metric"], "auc")
        self.assertAlmostEqual(found["settings"][0]["mean"], scored["auc"], 2)

    def test_a_run_resumes_only_with_the_same_validation_data(self):
        train, other, state = self.patients("a.csv", 0, 20), self.patients("b.csv", 20, 25), self.folder / "state"
        job = ["train", "--data", train, "--group", "patient", "--schedule", "constant", "--epochs"]
        result_of(*job, 2, "--validation-data", other, "--checkpoint", state)
        for flags in ([], ["--validation-data", self.patients("c.csv", 25, 30)]):
            self.assert_refused([*job, 4, *flags, "--resume", state], "validated on 50 samples")
        resumed = result_of(*job, 4, "--validation-data", other, "--resume", state)
        self.assertEqual(resumed["test"], result_of(*job, 4, "--validation-data", other)["test"])

    def test_a_sweep_ranks_any_options_by_any_metric(self):
        job = ["sweep", "--limit", 1500, "--epochs", "1,4", "--augment", "none/flip,shift9", "--seeds", 2]
        for metric, sign in [("auc", -1), ("log-loss", 1)]:
            settings = result_of(*job, "--metric", metric)["settings"]
            self.assertEqual(settings[0]["options"], {"epochs": "4", "augment": "none"})
            means = [sign * setting["mean"] for setting in settings]
            self.assertEqual(means, sorted(set(means)))
            self.assertEqual(len(means), 4)
        self.assertIn("--epochs 4  --augment none", run(*job).stdout)

    def test_bad_input_is_refused_with_its_reason(self):
        table, gapped = self.patients("a.csv", 0, 9), self.folder / "gapped.csv"
        gapped.write_text(table.read_text().replace("p3,", ",", 1))
        for job, text in [
            (["train", "--group", "1"], "--group is for a table's column"),
            (["train", "--data", table, "--group", "doctor"], "doctor"),
            (["train", "--data", table, "--label", "label", "--group", "label"], "which is the label"),
            (["train", "--data", gapped, "--group", "patient"], "line 32"),
            (["train", "--data", self.patients("b.csv", 0, 1), "--group", "patient"], "all samples are in one group"),
            (["train", "--data", table, "--validation-data", table, "--validation", 5], "or --validation, not both"),
            (["sweep", "--data", table, "--validation-data", table, "--folds", 2], "or --folds, not both"),
            (["sweep", "--data", table, "--metric", "rmse"], "--metric rmse needs real-valued targets"),
            (["sweep", "--data", table, "--metric", "auc", "--validation", 1], "needs two classes"),
        ]:
            with self.subTest(job):
                self.assert_refused([*job, *SMALL, "--stage", "v1"], text)


if __name__ == "__main__":
    unittest.main()
