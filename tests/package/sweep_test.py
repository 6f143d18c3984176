import contextlib
import io
import warnings

import numpy as np
import pandas as pd
from nnladder import Classifier, DivergenceError, Regressor, sweep
from program import WithFolder, result_of
from samples import Quiet, passengers, points
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_val_score


class Sweep(Quiet, WithFolder):
    def test_it_ranks_as_the_command_does(self):
        frame, y = passengers()
        frame = frame.astype({"deck": int})
        table = self.folder / "table.csv"
        frame.assign(label=y).to_csv(table, index=False)
        flags = ["--epochs", 4, "--lr", "0.0001,0.02", "--batch", "16,50", "--folds", 3, "--seeds", 2]
        theirs = result_of("sweep", "--data", table, "--test-data", table, *flags)
        ours = sweep(
            Classifier(epochs=4), {"lr": np.array([1e-4, 0.02]), "batch": [16, 50]}, frame, y, folds=3, seeds=2
        )
        results = pd.DataFrame(ours.cv_results_)
        self.assertEqual(list(results.params), [{"lr": row["lr"], "batch": row["batch"]} for row in theirs["settings"]])
        self.assertEqual(list(results.mean_test_score), [row["mean"] for row in theirs["settings"]])
        self.assertEqual(list(results.std_test_score), [row["spread"] for row in theirs["settings"]])
        self.assertEqual(list(results.runs), [6] * 4)
        self.assertEqual(ours.best_estimator_.random_state, theirs["best"]["seed"])
        self.assertEqual(ours.best_estimator_.score(frame, y), theirs["best"]["test"]["accuracy"])

    def test_the_best_estimators_parameters_repeat_it(self):
        x, y = points()
        for lr, winner in [(0.01, "sgd"), (2, "adam")]:  # too slow for Adam, and too bold for SGD
            estimator = Regressor("dense1", epochs=5, batch=10, lr=lr, momentum=0.5, betas=(0.8, 0.9), validation=40)
            found = sweep(estimator, {"optimizer": ["sgd", "adam"]}, x, y, seeds=2)
            best = found.best_estimator_
            self.assertEqual(best.optimizer, found.best_params_["optimizer"])
            self.assertEqual(best.optimizer, winner)
            self.assertEqual(found.best_score_, np.nanmax(found.cv_results_["mean_test_score"]))
            self.assertLess(found.best_score_, 0)
            np.testing.assert_array_equal(clone(best).fit(x, y).predict(x), best.predict(x))
            self.assertFalse(hasattr(estimator, "history_"))

    def test_splitters_and_scores_are_those_of_scikit_learn(self):
        x, y = points()
        groups = np.arange(len(x)) % 7
        for estimator, targets, cv, given, scoring in [
            (Classifier(epochs=2), y, GroupKFold(3), groups, "roc_auc_ovr"),
            (Classifier(epochs=2), y > 0, 3, None, "roc_auc"),
            (Classifier(epochs=2), y, TimeSeriesSplit(2), None, "neg_log_loss"),
            (Regressor(epochs=20), 100 * x[:, 0], 2, None, "neg_root_mean_squared_error"),
        ]:
            with self.subTest(scoring):
                estimator.set_params(precision="fp32")
                found = sweep(estimator, {"lr": [1e-4, 0.02]}, x, targets, cv=cv, groups=given, scoring=scoring)
                self.assertEqual(found.best_params_, {"lr": 0.02})
                theirs = cross_val_score(
                    estimator.set_params(lr=0.02), x, targets, cv=cv, groups=given, scoring=scoring
                )
                np.testing.assert_allclose(found.best_score_, theirs.mean(), rtol=1e-4)

    def test_a_number_of_splits_keeps_groups_together(self):
        x, y = points()
        estimator, given = Classifier(epochs=2), {"groups": np.arange(len(x)) % 7, "scoring": "neg_log_loss"}
        number, splitter = (sweep(estimator, {}, x, y, cv=cv, **given).best_score_ for cv in (3, GroupKFold(3)))
        self.assertEqual(number, splitter)

    def test_a_split_keeps_its_rows_where_some_have_no_label(self):
        x, y = points()
        gapped = np.where(np.arange(len(y)) % 5 == 0, np.nan, y)
        train, test = np.arange(100), np.arange(100, 150)
        warnings.filterwarnings("ignore", "leaving out .* whose label is missing")
        found = sweep(Classifier("mlp", epochs=2), {}, x, gapped, cv=[(train, test)], scoring="neg_log_loss")
        alone = Classifier("mlp", epochs=2).fit(x[train], gapped[train], X_val=x[test], y_val=gapped[test])
        self.assertAlmostEqual(-found.best_score_, alone.history_[-1]["validation_loss"], 5)

    def test_any_option_of_the_recipe_may_vary(self):
        x, y = points()
        grid = {
            "epochs": [1, 9],
            "optimizer": ["adam", "muon"],
            "betas": [(0.8, 0.9)],
            "schedule": ["linear", "cosine"],
        }
        found = sweep(
            Classifier(nesterov=True, sgd_lr_factor=2, validation=30, batch=20), grid, x, y, scoring="neg_log_loss"
        )
        tried = [(one["epochs"], one["optimizer"], one["schedule"]) for one in found.cv_results_["params"]]
        self.assertEqual(len(set(tried)), 8)
        self.assertEqual(len(set(found.cv_results_["mean_test_score"])), 8)
        best = found.best_estimator_
        self.assertEqual((best.epochs, len(best.history_)), (9, 9))
        np.testing.assert_array_equal(clone(best).fit(x, y).predict_proba(x), best.predict_proba(x))

    def test_own_validation_samples_are_scored_and_not_trained_on(self):
        frame, y = passengers()
        y, estimator = np.asarray(y), Classifier("mlp", epochs=3, precision="fp32")
        plain = clone(estimator).fit(frame[:100], y[:100]).predict_proba(frame[100:])
        estimator.fit(frame[:100], y[:100], X_val=frame[100:], y_val=y[100:])
        np.testing.assert_array_equal(estimator.predict_proba(frame[100:]), plain)
        self.assertAlmostEqual(estimator.history_[-1]["validation_loss"], log_loss(y[100:], plain), 4)
        with self.assertRaisesRegex(ValueError, "give `X_val` or `validation`, not both"):
            Classifier(validation=9).fit(frame, y, X_val=frame, y_val=y)

    def test_groups_show_that_a_model_only_knows_them_by_heart(self):
        random = np.random.default_rng(0)
        groups = np.arange(600) % 60
        x = random.normal(size=(60, 20))[groups] + random.normal(size=(600, 20)) / 20
        y = random.integers(2, size=60)[groups]
        self.assertGreater(sweep(Classifier(epochs=20), {}, x, y, folds=3).best_score_, 0.95)
        self.assertLess(sweep(Classifier(epochs=20), {}, x, y, folds=3, groups=groups).best_score_, 0.7)
        held = Classifier(epochs=20, validation=0.4).fit(x, y, groups=groups).history_[-1]
        self.assertLess(held["validation_accuracy"], 0.8)

    def test_runs_that_diverge_rank_last(self):
        estimator = Regressor(optimizer="sgd", epochs=5, verbose=True)
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            results = sweep(estimator, {"lr": [1e30, 0.01]}, *points(), folds=2).cv_results_
            self.assertRaisesRegex(DivergenceError, "every run", sweep, estimator, {"lr": [1e30]}, *points(), folds=2)
        self.assertEqual(list(results["diverged"]), [0, 2])
        self.assertEqual(list(np.isnan(results["mean_test_score"])), [False, True])
        self.assertIn("run 4/4\n", shown.getvalue())

    def test_bad_requests_are_refused(self):
        for estimator, grid, options, text in [
            (Classifier(), {"limit": [1, 2]}, {}, "not 'limit'"),
            (Classifier(), {}, {"scoring": "f1"}, "`scoring` must be one of"),
            (Regressor(validation=15), {}, {"scoring": "roc_auc"}, "`scoring` auc needs classes"),
            (Classifier(), {}, {"cv": 3, "folds": 3}, "`cv` goes without `folds`"),
            (Classifier(), {}, {"cv": [([0, 1, 2], [2, 3])]}, "has sample 2 on both sides"),
            (Classifier(), {}, {"cv": []}, "gave no splits"),
            (Classifier(), {}, {"groups": np.arange(150) % 2, "folds": 3}, "more than the 2 groups"),
            (Classifier(), {}, {"groups": [1, 2]}, "one value for each of the 150"),
            (Classifier(), {}, {"X_val": np.ones((3, 4))}, "give both"),
            (Classifier(), {"lr": 0.1}, {}, "must be a list"),
            (Classifier(), {"model": "cnn"}, {}, "must be a list"),
            (Classifier(), {"lr": []}, {}, "at least one value"),
            (Classifier(), {"lr": [0.1, -1]}, {"folds": 2}, "`lr` must be at least 0"),
            (Classifier(), [{"lr": [0.1]}], {}, "must be a dict"),
            (Classifier(), {}, {"folds": 1}, "`folds` must be at least 2"),
            (Classifier(), {}, {"folds": 151}, "more than the 150 samples"),
            (Classifier(), {}, {"seeds": 0}, "`seeds` must be at least 1"),
            (Classifier(patience=2), {}, {}, "takes no `patience`"),
            (Classifier, {}, {}, "must be a nnladder.Classifier"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(ValueError, text):
                sweep(estimator, grid, *points(), **options)
