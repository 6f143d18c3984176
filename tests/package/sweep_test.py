import contextlib
import io

import numpy as np
import pandas as pd
from nnladder import Classifier, DivergenceError, Regressor, sweep
from program import WithFolder, result_of
from samples import Quiet, passengers, points
from sklearn.base import clone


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
            (Classifier(), {"epochs": [1, 2]}, {}, "not 'epochs'"),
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
