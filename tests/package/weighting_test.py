"""Sample weights and class weights."""

import warnings

import numpy as np
import pandas as pd
from nnladder import Classifier, Regressor, sweep
from program import WithFolder, result_of
from samples import EXACT, Quiet, points
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

FULL_BATCH = {"batch": 10_000, "epochs": 5, "precision": "fp64", **EXACT}


def undecided(count=600):
    """The features say nothing, so the best answer is the weighted mean."""
    return np.random.default_rng(0).normal(size=(count, 2)), np.arange(count) % 2


class Weights(Quiet, WithFolder):
    def test_they_move_the_answer_to_the_weighted_mean(self):
        x, y = undecided()
        for model in Classifier(epochs=10), Classifier("mlp", epochs=10):
            self.assertAlmostEqual(model.fit(x, y, 1 + 3 * y).predict_proba(x)[:, 1].mean(), 0.8, delta=0.05)
            model.set_params(class_weights={0: 4}).fit(x, y)
            self.assertAlmostEqual(model.predict_proba(x)[:, 1].mean(), 0.2, delta=0.05)
        self.assertAlmostEqual(Regressor(epochs=10).fit(x, y, 1 + 3 * y).predict(x).mean(), 0.8, delta=0.05)

    def test_in_a_full_batch_a_weight_is_so_many_copies_whatever_its_unit(self):
        x, y = points(30)
        weights = np.arange(30) % 4
        Classifier("dense5,tanh,dense3", epochs=0).fit(x, y).save(self.folder / "w")  # which fixes the scaling
        model = Classifier(weights=self.folder / "w", **FULL_BATCH)
        copies = model.fit(x.repeat(weights, 0), y.repeat(weights)).predict_proba(x)
        np.testing.assert_allclose(model.fit(x, y, 1e6 * weights).predict_proba(x), copies, atol=1e-6)
        self.assertGreater(np.abs(model.fit(x, y).predict_proba(x) - copies).max(), 1e-4)

    def test_a_weight_of_zero_leaves_the_sample_out(self):
        x, y = points()
        kept, model = np.arange(150) % 5 > 0, Classifier(epochs=2, **EXACT)
        without = model.fit(x[kept], y[kept]).predict_proba(x)
        np.testing.assert_array_equal(model.fit(x, y, kept).predict_proba(x), without)

    def test_a_sweep_weights_the_score_of_a_fold(self):
        x, y = undecided(200)
        weights, model = np.arange(200) % 3, Classifier("dense2", **FULL_BATCH)
        train, test = next(KFold(2).split(x))
        found = sweep(model, {}, x, y, cv=[(train, test)], sample_weight=weights, scoring="neg_log_loss")
        alone = model.fit(x[train], y[train], weights[train]).predict_proba(x[test])
        self.assertAlmostEqual(-found.best_score_, log_loss(y[test], alone, sample_weight=weights[test]), 9)

    def test_the_command_takes_a_column_that_prediction_does_not_need(self):
        x, y = undecided()
        frame = pd.DataFrame({"a": x[:, 0], "w": 1 + 3 * y, "b": x[:, 1], "label": np.where(y, "a=b,c", "d")})
        frame.to_csv(self.folder / "t.csv", index=False)
        frame[["a", "b"]].to_csv(self.folder / "new.csv", index=False)
        job = ["train", "--data", self.folder / "t.csv", "--epochs", 10, "--save", self.folder / "w"]
        for flags in ["--sample-weight", "w"], ["--drop", "w", "--class-weights", "a=b,c=4"]:
            self.assertEqual(result_of(*job, *flags)["data"]["dropped"], ["w"])
            rows = result_of("predict", "--weights", self.folder / "w", "--probabilities", self.folder / "new.csv")
            self.assertAlmostEqual(np.mean([row["probabilities"][0] for row in rows["predictions"]]), 0.8, delta=0.06)
        self.assert_refused([*job, "--sample-weight", "a"], "each row needs a weight")
        self.assert_refused([*job, "--label", "w", "--sample-weight", "w"], "which is the label")
        self.assert_refused([*job, "--class-weights", "e=2"], "names the class 'e'")
        self.assert_refused(["train", "--sample-weight", "w"], "this is no table")

    def test_bad_ones_are_named(self):
        warnings.simplefilter("ignore")
        x, y = points(30)
        for weights, text in [
            (np.ones(29), "one number for each of the 30 samples"),
            (np.arange(30) - 1, "sample 1 has the weight -1"),
            (np.full(30, np.nan), "NaN"),
            (np.zeros(30), "a weight of zero"),
        ]:
            self.assertRaisesRegex(ValueError, text, Classifier().fit, x, y, weights)
        self.assertRaisesRegex(ValueError, "must be from 0", Classifier(class_weights={0: -1}).fit, x, y)
