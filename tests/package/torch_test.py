"""These need PyTorch, and the last also ONNX's exporter and runtime."""

import importlib.util
import unittest
import warnings

import nnladder
import numpy as np
import pandas as pd
from nnladder import Classifier, Note, Regressor
from program import WithFolder
from samples import EXACT, Quiet, passengers, pictures, points

if importlib.util.find_spec("torch") is None:
    raise unittest.SkipTest("needs PyTorch")

import torch

RESIDUAL = "conv4k3,bn,relu,pool2,res(conv4k3p1,bn,res(relu,conv4k1)),globalmax,dense3"


def fitted_models():
    warnings.simplefilter("ignore", Note)
    colour, y = pictures()
    rows, _ = points(120)
    gaps = np.column_stack([np.full(120, np.nan), passengers(120)[0].age, 1e12 + rows[:, 0]])
    digits = nnladder.load_data()[1][0][:120]
    short = {"epochs": 3, "precision": "fp32"}
    for estimator, x, targets in [
        (Classifier("cnn", **short), colour, y),
        (Classifier("conv4k3s2p1,tanh,pool2,dense5,sigmoid,linear,dense3", **short), colour.transpose(0, 2, 3, 1), y),
        (Classifier(RESIDUAL, test_flip=True, augment="shift1", label_smoothing=0.1, **short), colour, y),
        (Classifier("bn,res(dropout0.1,dense4,bn,gelu),dense3", class_weights="balanced", **short), rows, y),
        (Classifier("conv4k3,avgpool2,globalavg,dense3", **short), colour, y),
        (Classifier("airbench", **short), colour, y),
        (Classifier("whiten3,silu,dense3", optimizer="muon", test_augment="shift2", **short), colour, y),
        (Classifier("conv3k10", **short), colour[..., :10] / 7, y),
        (Classifier("cnn", normalize=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6], **short), colour, y),
        (Classifier("cnn", **short), digits, y),
        (Classifier("cnn", **short), digits.reshape(120, -1) / 255, y),
        (Classifier(**short), rows.astype("f4"), y),
        (Classifier(**short), gaps, y),
        (Classifier(tune=True, ensemble=2, **short), rows, y),
        (Classifier("bins5,res(dense24,relu),dense3", **short), rows, y),
        (Regressor(**short), gaps, rows[:, 0]),
        (Regressor(**short), rows, rows[:, :2] * [1, 1e-3]),
        (Regressor(**short), np.column_stack([rows, np.ones(120)]).astype("f4"), 1.7e9 + rows[:, 0]),
    ]:
        estimator.fit(x, targets)
        is_classifier = isinstance(estimator, Classifier)
        yield estimator, np.ascontiguousarray(x), (estimator.predict_proba if is_classifier else estimator.predict)(x)

    frame, fate = passengers()
    estimator = Classifier(**short).fit(frame, fate)
    frame.loc[:9, "port"] = "Atlantis"
    coded = frame.copy()
    for name, words in estimator.to_torch().categories.items():
        coded[name] = [np.nan if pd.isna(w) else words.index(str(w)) if str(w) in words else -1 for w in frame[name]]
    yield estimator, np.ascontiguousarray(coded, float), estimator.predict_proba(frame)


class Torch(Quiet, WithFolder):
    def assert_same(self, estimator, outputs, expected):
        outputs = outputs.softmax(1) if isinstance(estimator, Classifier) else outputs
        self.assertEqual(outputs.shape, expected.shape)
        np.testing.assert_allclose(outputs.detach().numpy(), expected, rtol=1e-5, atol=1e-5)
        self.assertLess(np.abs(outputs.detach().numpy() - expected).max(), 1e-3)  # however large they are

    def test_tensors_are_samples_and_labels(self):
        x, y = pictures()
        expected = Classifier(epochs=1, **EXACT).fit(x, y).predict_proba(x)
        tensor = torch.from_numpy(x)
        for given in (tensor, tensor.float().requires_grad_(), tensor.bfloat16(), tensor.permute(0, 2, 3, 1)):
            model = Classifier(epochs=1, **EXACT).fit(given, torch.from_numpy(y))
            np.testing.assert_array_equal(model.predict_proba(given), expected)
            self.assertEqual(model.score(given, torch.from_numpy(y)), model.score(x, y))

    def test_the_module_gives_the_same_outputs(self):
        for estimator, x, expected in fitted_models():
            with self.subTest(estimator):
                state = torch.random.get_rng_state()
                self.assert_same(estimator, estimator.to_torch()(torch.from_numpy(x)), expected)
                self.assertTrue(torch.equal(state, torch.random.get_rng_state()))

    def test_dates_are_seconds_and_loaded_classes_are_sorted(self):
        random = np.random.default_rng(0)
        seconds = np.where(random.random(200) < 0.1, np.nan, random.integers(-1e9, 2e9, 200))
        frame = pd.DataFrame({"when": pd.to_datetime(seconds, unit="s"), "a": random.normal(size=200)})
        Classifier(epochs=2).fit(frame, random.choice(["2", "10", "7"], 200)).save(self.folder / "w")
        model = nnladder.load(self.folder / "w")
        outputs = model.to_torch()(torch.from_numpy(np.column_stack([seconds, frame.a])))
        self.assert_same(model, outputs, model.predict_proba(frame))
        digits = frame.assign(when=frame.when.dt.strftime("%Y%m%d").astype(float))
        self.assert_same(model, model.to_torch()(torch.tensor(digits.to_numpy())), model.predict_proba(digits))

    @unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
    def test_the_gpu_is_shared_with_pytorch(self):
        x, y = pictures()
        kept = torch.arange(1000, device="cuda")
        model = Classifier("cnn", precision="fp32").fit(x, y)
        self.assertTrue(model.stage_.startswith("v4."))
        torch.backends.cudnn.allow_tf32 = False
        self.assert_same(model, model.to_torch().cuda()(torch.from_numpy(x).cuda()).cpu(), model.predict_proba(x))
        self.assertEqual(kept.sum().item(), 499500)

    @unittest.skipUnless(all(map(importlib.util.find_spec, ["onnxscript", "onnxruntime"])), "needs ONNX")
    def test_onnx_gives_them_too_at_another_batch_size(self):
        import onnxruntime

        path = str(self.folder / "model.onnx")
        for estimator, x, expected in fitted_models():
            with self.subTest(estimator):
                example = (torch.from_numpy(x[:5]),)
                torch.onnx.export(estimator.to_torch(), example, path, dynamic_shapes=({0: "n"},), verbose=False)
                (outputs,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
                self.assert_same(estimator, torch.from_numpy(outputs), expected)
