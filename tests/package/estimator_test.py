"""Classifier and Regressor as scikit-learn estimators."""

import contextlib
import copy
import inspect
import io
import pickle
import re
import warnings

import numpy as np
from nnladder import Classifier, DivergenceError, Note, Regressor
from program import run
from samples import EXACT, Quiet, passengers, points
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks


class ScikitLearn(Quiet):
    def test_its_estimator_checks_pass(self):
        warnings.simplefilter("ignore")
        for estimator in (Classifier(), Regressor()):
            results = estimator_checks.check_estimator(estimator, on_fail=None)
            others = {result["check_name"]: result for result in results if result["status"] != "passed"}
            self.assertGreater(len(results), 40)
            # scikit-learn skips this one by itself, unless SciPy is set up for other kinds of array.
            self.assertEqual(others.pop("check_array_api_input", {"status": "skipped"})["status"], "skipped")
            # A repeated sample changes the batches, the folds and the bins, where a weight does not. weighting_test.py
            # shows that the two are the same without those.
            self.assertEqual(set(others), {f"check_sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse")})
            estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)

    def test_pipeline_and_cross_validation(self):
        frame, y = passengers()
        encoder = make_column_transformer((OneHotEncoder(), ["age", "port", "deck"]), sparse_threshold=1)
        self.assertGreater(cross_val_score(make_pipeline(encoder, Classifier()), frame, y, cv=3).min(), 0.95)
        x, _ = points()
        scores = cross_val_score(make_pipeline(StandardScaler(), Regressor()), x, 3 * x[:, 0] - x[:, 1], cv=3)
        self.assertGreater(scores.min(), 0.98)

    def test_grid_search_in_other_processes(self):
        search = GridSearchCV(Classifier(epochs=20), {"lr": [0, 0.01]}, cv=2, n_jobs=2, scoring="neg_log_loss")
        self.assertEqual(search.fit(*points()).best_params_, {"lr": 0.01})

    def test_a_pickle_or_a_copy_predicts_the_same(self):
        frame, y = passengers()
        for precision in ("fp32", "fp64"):
            model = Classifier(epochs=2, precision=precision, **EXACT).fit(frame, y)
            expected = model.predict_proba(frame)
            for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
                np.testing.assert_array_equal(twin.predict_proba(frame), expected)
                self.assertEqual(twin.history_, model.history_)


class Parameters(Quiet):
    def test_they_are_the_flags_of_train(self):
        flags = set(re.findall(r"^\s+--([a-z-]+)", run("train", "--help").stdout, re.MULTILINE))
        flags -= {"data", "test-data", "label", "drop", "save", "json"}  # load_data and save have these,
        flags -= {"separator", "header", "encoding", "size"}  # these are of files,
        flags -= {"validation-data", "group", "sample-weight"}  # these are fit's,
        flags -= {"no-test-flip", "no-nesterov"}  # and these repeat others
        names = {{"seed": "random_state", "no-shuffle": "shuffle"}.get(flag, flag.replace("-", "_")) for flag in flags}
        self.assertEqual(names | {"verbose"}, set(inspect.signature(Classifier).parameters))
        for name in names:
            self.assertRegex(Regressor.__doc__, rf"(?m)^\s*(\w+, )*{name}(, \w+)* : ")

    def test_a_bad_one_is_named_as_python_has_it(self):
        for given, text in [
            ({"lr": -1}, "`lr` must be at least 0"),
            ({"lr": float("nan")}, "`lr` must be at least 0"),
            ({"lr": "fast"}, "`lr` must be a number, not 'fast'"),
            ({"epochs": 2.5}, "`epochs` must be a whole number"),
            ({"epochs": 2**40}, "`epochs` must be a whole number"),
            ({"batch": 0}, "`batch` must be at least 1"),
            ({"random_state": -1}, "`random_state` must be a whole number"),
            ({"optimizer": "lion"}, "`optimizer`: 'lion' is not one of sgd, adam, adamw"),
            ({"momentum": 0.9}, "`momentum` is SGD's"),
            ({"betas": [0.9]}, "`betas` takes two numbers"),
            ({"validation": 1.0}, "`validation` must be"),
            ({"validation": 150}, "leaves none of the 150 samples"),
            ({"shuffle": "no"}, "`shuffle` must be True or False"),
            ({"model": [64, 3]}, "`model` must be a string"),
            ({"model": "dense4"}, "end the model with dense3"),
            ({"model": "dense\x1b[2J"}, r"'dense\\x1b\[2j'"),
            ({"stage": "v9"}, "unknown stage 'v9'"),
            ({"checkpoint": "a\0b"}, "`checkpoint` must be a path"),
        ]:
            with self.subTest(given), self.assertRaisesRegex(ValueError, text):
                Classifier(**given).fit(*points())

    def test_a_precision_set_after_a_prediction_holds_for_the_next(self):
        x, y = points()
        model = Classifier(epochs=1, precision="fp32", **EXACT).fit(x, y)
        untouched = copy.deepcopy(model)
        single = model.predict_proba(x)
        double = model.set_params(precision="fp64").predict_proba(x)
        np.testing.assert_array_equal(double, untouched.set_params(precision="fp64").predict_proba(x))
        self.assertFalse(np.array_equal(double, single))

    def test_the_seed_decides(self):
        def fitted(seed):
            return Classifier(epochs=1, random_state=seed).fit(*points()).history_[0]["loss"]

        self.assertEqual(fitted(np.int64(7)), fitted(7))
        self.assertEqual(fitted(np.random.RandomState(1)), fitted(np.random.RandomState(1)))
        self.assertEqual(len({fitted(7), fitted(8), fitted(None), fitted(None)}), 4)


class Fitting(Quiet):
    def test_the_history_has_each_epoch_and_patience_keeps_the_best(self):
        x, y = points()
        noise = np.random.default_rng(0).permutation(y)
        model = Classifier("mlp", epochs=200, validation=0.3, patience=4, schedule="constant").fit(x, noise)
        losses = [epoch["validation_loss"] for epoch in model.history_]
        self.assertEqual(model.best_epoch_, np.argmin(losses))
        self.assertEqual(len(losses), model.best_epoch_ + 5)
        self.assertEqual(
            set(model.history_[0]), {"loss", "accuracy", "validation_loss", "validation_accuracy", "seconds"}
        )

    def test_several_targets_come_back_in_their_own_units(self):
        x, _ = points()
        y = np.column_stack([1e9 + x[:, 0], 1e-6 * x[:, 1]])  # a float could not tell the first apart
        predicted = Regressor(validation=10).fit(x, y).predict(x)
        np.testing.assert_array_less((predicted - y).std(axis=0), 0.1 * y.std(axis=0))

    def test_a_failed_fit_leaves_the_estimator_as_it_was(self):
        x, y = points()
        model = Regressor(optimizer="sgd", lr=1e30)
        with self.assertRaisesRegex(DivergenceError, "try a lower `lr`"):
            model.fit(x, y)
        self.assertRaises(NotFittedError, model.predict, x)
        before = model.set_params(lr=0.01).fit(x, y).predict(x)
        self.assertRaises(DivergenceError, model.set_params(lr=1e30).fit, x[:, :2], y)
        np.testing.assert_array_equal(model.predict(x), before)

    def test_a_note_is_a_warning_at_the_callers_line(self):
        with self.assertWarnsRegex(Note, "includes the last softmax") as caught:
            Classifier("dense3,softmax").fit(*points())
        self.assertEqual(caught.filename, __file__)

    def test_a_stage_passed_over_is_only_logged(self):
        with self.assertLogs("nnladder", "INFO") as logs:
            model = Classifier("dense8,relu,relu,dense3", epochs=1).fit(*points())  # not for v4.onchip
        self.assertIn(f"; using {model.stage_}", logs.output[0])

    def test_progress_shows_only_when_asked(self):
        for model, verbose, expected in [
            ("auto", False, r"\A\Z"),
            ("auto", True, r"part 5/5: held-out loss [\d.]+, bins"),
            ("mlp", True, r"epoch 2/2: loss [\d.]+, accuracy [\d.]+, seconds .*\n\Z"),
        ]:
            with contextlib.redirect_stderr(io.StringIO()) as shown:
                Classifier(model, epochs=2, verbose=verbose).fit(*points())
            self.assertRegex(shown.getvalue(), expected)
