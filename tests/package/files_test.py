"""The package and the command share their files and their results."""

import pickle
import warnings
from pathlib import Path

import nnladder
import numpy as np
import pandas as pd
from nnladder import Classifier, Note, Regressor
from program import WithFolder, result_of
from samples import EXACT, Quiet, in_new_python, passengers, pictures, points
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

FIXTURES = Path(__file__).parent.parent / "fixtures"
ON_THE_CPU = ["--stage", "v1", "--threads", "1"]


def by_the_command(weights, data):
    rows = result_of("predict", "--weights", weights, "--probabilities", data, *ON_THE_CPU)["predictions"]
    return [row["probabilities"] for row in rows]


class Files(Quiet, WithFolder):
    def test_the_command_scores_probabilities_as_scikit_learn_does(self):
        rng = np.random.default_rng(0)
        weights, data = self.folder / "w.safetensors", self.folder / "rows.csv"
        for classes, present, last in [(2, 2, ""), (4, 4, ""), (4, 3, ""), (3, 3, ",softmax"), (2, 1, "")]:
            y = rng.integers(classes, size=400)
            rows = pd.DataFrame(
                {"a": rng.integers(3, size=400) + y / 2, "b": rng.integers(2, size=400) / 2}
            )  # with ties
            rows["label"] = [f"c{label}" for label in y]
            rows.to_csv(data, index=False)
            recipe = ["--model", f"dense8,tanh,dense{classes}{last}", *(["--loss", "mse"] if last else [])]
            result_of("train", "--data", data, "--epochs", 3, "--save", weights, *recipe, *ON_THE_CPU)
            rows, y = rows[y < present], y[y < present]
            rows.to_csv(data, index=False)
            scored = result_of("evaluate", "--weights", weights, "--data", data, *ON_THE_CPU)
            p = np.array(by_the_command(weights, data))
            self.assertAlmostEqual(
                scored["log_loss"], log_loss(y, p / p.sum(1, keepdims=True), labels=range(classes)), 5
            )
            if present == 1:
                self.assertIsNone(scored["auc"])
            else:
                wanted = np.mean([roc_auc_score(y == label, p[:, label]) for label in range(present)])
                self.assertAlmostEqual(scored["auc"], wanted, 9)

    def test_mnist_trains_to_the_commands_very_file(self):
        (x, y), (test_x, test_y) = nnladder.load_data("mnist")
        self.assertEqual((x.shape, x.dtype, test_x.shape), ((60000, 28, 28), np.uint8, (10000, 28, 28)))
        model = Classifier(limit=2000, epochs=1, random_state=3).fit(x, y)
        model.save(self.folder / "ours")
        theirs = result_of("train", "--limit", 2000, "--epochs", 1, "--seed", 3, "--save", self.folder / "theirs")
        self.assertEqual((self.folder / "ours").read_bytes(), (self.folder / "theirs").read_bytes())
        self.assertAlmostEqual(model.score(test_x, test_y), theirs["test"]["accuracy"])

    def test_a_table_trains_as_the_command_trains_it(self):
        frame, y = passengers()
        table, weights = self.folder / "table.csv", self.folder / "weights"
        frame.assign(fate=y).to_csv(table, index=False)
        result_of("train", "--data", table, "--label", "fate", "--epochs", 3, "--save", weights, *ON_THE_CPU)
        with self.assertWarnsRegex(Note, "holding out 60 of 300"):
            (x, y), _ = nnladder.load_data(table, label="fate")
        self.assertEqual(list(x.columns), list(frame.columns))
        expected = by_the_command(weights, table)
        read = pd.read_csv(table)
        np.testing.assert_array_equal(Classifier(epochs=3, **EXACT).fit(x, y).predict_proba(read[x.columns]), expected)
        loaded = nnladder.load(weights).set_params(**EXACT)
        np.testing.assert_array_equal(loaded.predict_proba(read[read.columns[::-1]]), expected)  # by name
        self.assertRaisesRegex(ValueError, "lacks the column 'port'", loaded.predict, read.drop(columns="port"))

    def test_the_command_reads_what_save_wrote(self):
        frame, y = passengers()
        frame.insert(1, "name", [f"guest {i}" for i in frame.index])
        table, weights = self.folder / "table.csv", self.folder / "weights"
        with self.assertWarnsRegex(Note, "leaving out column name"):
            model = Classifier(**EXACT).fit(frame, y)
        model.save(weights)
        for header in (True, False):
            frame.to_csv(table, index=False, header=header)
            np.testing.assert_array_equal(by_the_command(weights, table), model.predict_proba(frame))
            frame.assign(fate=y).to_csv(table, index=False, header=header)
            self.assertEqual(result_of("evaluate", "--weights", weights, "--data", table)["accuracy"], 1)

    def test_load_gives_the_same_estimator(self):
        x, y = points()
        path = self.folder / "caf\udce9"  # not UTF-8
        for estimator, targets in [
            (Classifier(), y * 5 - 5),
            (Classifier(), y == 1),
            (Classifier(), np.array(["007", "8", "é"])[y]),
            (Regressor(), x[:, 0]),
            (Regressor(), x[:, :2]),
        ]:
            estimator.fit(x, targets).save(path)
            loaded = nnladder.load(path)
            self.assertIs(type(loaded), type(estimator))
            np.testing.assert_array_equal(loaded.predict(x), estimator.predict(x), strict=True)

    def test_files_of_every_format_open(self):
        warnings.simplefilter("ignore", Note)
        for version in (1, 2):
            weights, table = FIXTURES / f"format-{version}-weights.safetensors", FIXTURES / f"format-{version}.csv"
            loaded = nnladder.load(weights).set_params(**EXACT)
            np.testing.assert_array_equal(loaded.predict_proba(pd.read_csv(table)), by_the_command(weights, table))

    def test_a_pickle_of_the_last_release_opens_whole(self):
        warnings.simplefilter("ignore")  # scikit-learn's version may differ
        model, expected = pickle.loads((FIXTURES / "format-2-estimator.pickle").read_bytes())
        frame = pd.read_csv(FIXTURES / "kinds.csv", parse_dates=["day"])
        y = frame.pop("label")
        np.testing.assert_allclose(model.predict_proba(frame)[:, 1], expected, atol=1e-5)
        self.assertEqual(clone(model).fit(frame, y).get_params(), model.get_params())

    def test_load_sorts_the_classes_and_keeps_the_flip(self):
        x, y = pictures()
        model = Classifier(epochs=1, test_flip=True, **EXACT).fit(x, np.array(["2", "10", "7"])[y])
        model.save(self.folder / "w")
        loaded = pickle.loads(pickle.dumps(nnladder.load(self.folder / "w").set_params(**EXACT)))
        self.assertEqual(loaded.classes_.tolist(), [2, 7, 10])
        np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x)[:, [1, 2, 0]])
        plain = loaded.set_params(test_flip=False).predict_proba(x)
        self.assertFalse(np.array_equal(plain, model.predict_proba(x)[:, [1, 2, 0]]))
        np.testing.assert_array_equal(plain, model.set_params(test_flip=False).predict_proba(x)[:, [1, 2, 0]])

    def test_weights_keep_their_classes_when_trained_on_fewer(self):
        x, y = points()
        labels = np.array(["a", "b", "c"])[y]
        Classifier().fit(x, labels).save(self.folder / "first")
        tuned = Classifier(weights=self.folder / "first", epochs=0).fit(x[y > 0], labels[y > 0])
        np.testing.assert_array_equal(tuned.predict(x), labels)

    def test_a_resumed_fit_gives_the_bits_of_an_unbroken_one(self):
        x, y = pictures()
        recipe = {"schedule": "constant", "lr": 0.01}
        Classifier(epochs=2, checkpoint=self.folder / "run", **recipe).fit(x, y)
        resumed = Classifier(epochs=4, resume=self.folder / "run").fit(x, y)
        whole = Classifier(epochs=4, **recipe).fit(x, y)
        np.testing.assert_array_equal(resumed.predict_proba(x), whole.predict_proba(x))
        with self.assertRaisesRegex(ValueError, "`checkpoint` .* would overwrite another run's"):
            Classifier(checkpoint=self.folder / "run").fit(x, y)

    def test_load_data_gives_tables_without_a_header_as_arrays(self):
        x, _ = points(30)
        table = self.folder / "table.csv"
        np.savetxt(table, x, delimiter=",")
        (features, y), (test_features, _) = nnladder.load_data(table, label="first", drop="2", test_data=table)
        np.testing.assert_equal((features, y, test_features), (x[:, 2:], x[:, 0], x[:, 2:]))

    def test_bad_files_are_refused(self):
        self.assertRaises(FileNotFoundError, nnladder.load, self.folder / "none")
        self.assertRaises(FileNotFoundError, nnladder.load_data, self.folder / "none")
        self.assertRaisesRegex(ValueError, "format-1.csv", nnladder.load, FIXTURES / "format-1.csv")
        self.assertRaisesRegex(ValueError, "`label`", nnladder.load_data, FIXTURES / "format-1.csv", label="none")
        self.assertRaisesRegex(ValueError, "take strings", nnladder.load_data, FIXTURES / "format-1.csv", label=0)
        self.assertRaisesRegex(
            FileNotFoundError, "none", Classifier().fit(*points()).save, self.folder / "none/weights"
        )

    def test_the_package_runs_the_command(self):
        done = in_new_python("import runpy; runpy.run_module('nnladder', run_name='__main__')", "--version")
        self.assertEqual(done.stdout, f"nnladder {nnladder.__version__}\n", done.stderr)

    def test_the_readmes_example_runs(self):
        example = (FIXTURES.parent.parent / "README.md").read_text().split("```python\n")[1].split("```")[0]
        done = in_new_python(f"import os, sys; os.chdir(sys.argv[1])\n{example}", self.folder)
        self.assertRegex(done.stdout, r"^0\.9[789]", done.stderr)
