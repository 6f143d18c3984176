"""The preset for tables, ensembles, and the search that mixes them."""

import json
import pickle
import signal
import subprocess
import time
import warnings

import nnladder
import numpy as np
import pandas as pd
from nnladder import Classifier, DivergenceError, Note, Regressor
from program import PROGRAM, WithFolder, result_of, run
from samples import EXACT, Quiet, in_new_python, passengers, pictures
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold, cross_val_score


def noisy(count=400, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 6))
    return x, (x[:, 0] + random.normal(size=count) > 0).astype(int)


class Default(Quiet):
    def test_a_table_gets_bins_and_members_and_pictures_get_neither(self):
        table = Classifier(epochs=2).fit(*noisy())
        self.assertRegex(table.model_, r"^bins\d+,")
        self.assertEqual([part["share"] for part in table.parts_], [0.2] * 5)
        for plain in Classifier(epochs=1).fit(*pictures()), Classifier("mlp", epochs=1).fit(*noisy()):
            self.assertRegex(plain.model_, r"^dense128,relu,dense\d$")
            self.assertEqual((plain.parts_, plain.out_of_fold_), ([], None))

    def test_labels_that_say_nothing_get_about_the_base_rate(self):
        x, _ = noisy(1200)
        y = np.random.default_rng(1).random(1200) < 0.3
        model = Classifier().fit(x[:400], y[:400])
        base = log_loss(y[400:], np.full(800, y[:400].mean()))
        self.assertLess(log_loss(y[400:], model.predict_proba(x[400:])), 1.03 * base)
        self.assertGreater(model.out_of_fold_["loss"], 0.95 * base)

    def test_a_placeholder_and_a_heavy_tail_do_no_harm(self):
        x, _ = noisy(1500)
        y = x[:, 0] + x[:, 1]
        x[:, 1] = np.exp(4 * x[:, 1])
        x[::50, 0] = 999_999_999
        self.assertGreater(Regressor(epochs=20).fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]), 0.93)

    def test_a_thousand_categories_are_learned(self):
        random = np.random.default_rng(0)
        codes = np.arange(9000) % 1000
        y = random.normal(size=1000)[codes]
        x = np.column_stack([codes, random.normal(size=9000)])
        model = Regressor(categorical="1", ensemble=2, epochs=8).fit(x[:8000], y[:8000])
        self.assertGreater(r2_score(y[8000:], model.predict(x[8000:])), 0.9)

    def test_a_large_table_is_neither_expanded_nor_copied_for_each_member(self):
        done = in_new_python(
            """
            import resource, numpy as np
            from nnladder import Classifier
            x = np.random.default_rng(0).standard_normal((400_000, 50), np.float32)
            y, peak = x[:, 0] > 0, lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            before = peak()
            Classifier("bins8,dense16,relu,dense2", ensemble=5, epochs=1, stage="v1").fit(x, y)
            print((peak() - before) / x.nbytes)
            """
        )
        self.assertLess(float(done.stdout), 1.5, done.stderr)

    def test_a_frame_gives_the_same_in_any_layout_and_width(self):
        x, y = noisy()
        x, model = x.astype("f4"), Classifier(epochs=1, **EXACT)
        frames = pd.DataFrame(x, dtype=float), pd.DataFrame(x, copy=False), pd.DataFrame(x[::-1])[::-1]
        expected, *others = (model.fit(frame, y).predict_proba(frame) for frame in frames)
        np.testing.assert_array_equal(others, [expected] * 2)


class Members(Quiet, WithFolder):
    def test_any_model_may_have_them_and_each_keeps_its_own_best_epoch(self):
        x, y = noisy(120)
        model = Classifier("dense200,relu,dense2", ensemble=3, epochs=60, lr=0.03).fit(x, y)
        self.assertEqual(len({part["loss"] for part in model.parts_}), 3)
        self.assertLess(model.best_epoch_, 40)
        self.assertLess(model.out_of_fold_["loss"], model.history_[-1]["validation_loss"] / 1.5)
        x, y = pictures()
        self.assertGreater(Classifier("conv4k3,pool2,relu,dense3", ensemble=2, epochs=15).fit(x, y).score(x, y), 0.9)

    def test_they_are_one_model_in_a_file_a_pickle_and_the_command(self):
        frame, y = passengers()
        model = Classifier(epochs=3, ensemble=3, **EXACT).fit(frame, y)
        expected = model.predict_proba(frame)
        model.save(self.folder / "w")
        for twin in pickle.loads(pickle.dumps(model)), nnladder.load(self.folder / "w").set_params(**EXACT):
            np.testing.assert_array_equal(twin.predict_proba(frame), expected)
        frame.assign(fate=y).to_csv(self.folder / "t.csv", index=False)
        scored = result_of("evaluate", "--weights", self.folder / "w", "--data", self.folder / "t.csv")
        self.assertAlmostEqual(scored["log_loss"], log_loss(y, expected), 5)

    def test_their_validation_score_is_that_of_the_mixed_model(self):
        x, y = noisy()
        model = Classifier(epochs=4, precision="fp32", **EXACT).fit(x[:300], y[:300], X_val=x[300:], y_val=y[300:])
        self.assertAlmostEqual(model.out_of_fold_["loss"], log_loss(y[300:], model.predict_proba(x[300:])), 5)

    def test_a_group_is_never_on_both_sides_of_a_fold(self):
        random = np.random.default_rng(0)
        groups = np.arange(600) // 10
        x, y = random.normal(size=(60, 8))[groups] + 0.01 * random.normal(size=(600, 8)), groups % 2
        self.assertGreater(Classifier(epochs=15).fit(x, y).out_of_fold_["accuracy"], 0.95)
        self.assertLess(Classifier(epochs=15).fit(x, y, groups=groups).out_of_fold_["accuracy"], 0.8)

    def test_they_go_on_from_their_own_weights(self):
        x, y = noisy()
        first = Classifier(epochs=3, ensemble=3, precision="fp32", **EXACT).fit(x, y)
        first.save(self.folder / "w")
        again = Classifier(weights=self.folder / "w", lr=0, epochs=1, precision="fp32", **EXACT).fit(x, y)
        np.testing.assert_allclose(again.predict_proba(x), first.predict_proba(x), atol=1e-6)
        with self.assertRaisesRegex(ValueError, "decides the members .* leave out `ensemble`"):
            again.set_params(ensemble=4).fit(x, y)

    def test_a_sweep_scores_the_whole_ensemble(self):
        x, y = noisy()
        model, cv = Classifier(epochs=2, ensemble=2, lr=0.01, **EXACT), KFold(2)
        found = nnladder.sweep(model, {"lr": [0, 0.01]}, x, y, cv=cv, scoring="neg_log_loss")
        self.assertAlmostEqual(found.best_score_, cross_val_score(model, x, y, cv=cv, scoring="neg_log_loss").mean(), 6)

    def test_ctrl_c_then_resume_gives_the_same_file(self):
        x, y = noisy(3000)
        np.savetxt(self.folder / "t.csv", np.column_stack([x, y]), "%g", ",", header="a,b,c,d,e,f,label", comments="")
        data = ["train", "--data", self.folder / "t.csv"]
        for kind, more in {"ensemble": ["--epochs", 12], "tune": ["--tune", "--epochs", 1, "--ensemble", 2]}.items():
            job = [*data, *more, *("--stage", "v1", "--threads", 1)]
            whole, resumed = self.folder / f"{kind}-whole", self.folder / f"{kind}-resumed"
            part = self.folder / ("part" if kind == "tune" else "interrupted-1.safetensors")
            report = result_of(*job, "--save", whole)
            command = [PROGRAM, *map(str, job), *(["--checkpoint", part] if kind == "tune" else [])]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(command, cwd=self.folder, **pipes) as process:
                next(line for line in process.stdout if "held out" in line)
                process.send_signal(signal.SIGINT)
                self.assertIn("--resume", process.communicate()[1])
            self.assertGreater(result_of("evaluate", *data[1:], "--weights", part)["accuracy"], 0.6)
            again = result_of(*data, "--resume", part, "--save", resumed)
            self.assertEqual(resumed.read_bytes(), whole.read_bytes(), kind)
            self.assertEqual(again["ensemble"], report["ensemble"])
            self.assertRegex(again["device"], "^CPU")

    def test_a_damaged_file_is_refused(self):
        Classifier(epochs=1, ensemble=2).fit(*noisy()).save(self.folder / "w")
        whole = (self.folder / "w").read_bytes()
        size = int.from_bytes(whole[:8], "little")
        first = 8 + size + json.loads(whole[8 : 8 + size])["members.1.0.sources"]["data_offsets"][0]
        for damaged, text in [
            (whole.replace(b"members.1.", b"members.7."), "its metadata is damaged"),
            (whole.replace(b'share\\":0.5', b'share\\":-.5'), "its metadata is damaged"),
            (whole[:first] + np.float32(1e6).tobytes() + whole[first + 4 :], "its bins are damaged"),
        ]:
            (self.folder / "bad").write_bytes(damaged)
            self.assertRaisesRegex(ValueError, text, nnladder.load, self.folder / "bad")


class Search(Quiet, WithFolder):
    def test_its_mix_is_no_worse_out_of_fold_than_any_setting(self):
        model = Classifier(tune=True, epochs=3, ensemble=2).fit(*noisy())
        self.assertGreater(len({part["model"] for part in model.parts_}), 2)
        self.assertAlmostEqual(sum(part["share"] for part in model.parts_), 1)
        self.assertLessEqual(model.out_of_fold_["loss"], min(part["loss"] for part in model.parts_) + 1e-9)

    def test_a_setting_that_diverges_is_left_out(self):
        x, _ = noisy()
        search = Regressor(tune=True, epochs=2, ensemble=2, optimizer="sgd", schedule="constant", **EXACT)
        outcomes = set()
        for rate in 0.05 * 1.6 ** np.arange(8):
            try:
                parts = search.set_params(lr=rate).fit(x, x[:, 0]).parts_
            except DivergenceError:
                break
            outcomes |= {(part["diverged"], part["share"] > 0) for part in parts}
        self.assertEqual(outcomes, {(False, True), (False, False), (True, False)})
        self.assertRaisesRegex(DivergenceError, "every setting", search.set_params(lr=1e30).fit, x, x[:, 0])

    def test_a_time_limit_keeps_what_is_done(self):
        x, y = noisy(3000)
        began = time.monotonic()
        with self.assertWarnsRegex(Note, "`time_limit` ended the search after"):
            model = Classifier(tune=True, time_limit=0.3, epochs=20_000).fit(x, y)
        self.assertLess(time.monotonic() - began, 20)
        self.assertGreater(model.score(x, y), 0.5)
        self.assertRaisesRegex(ValueError, "add `tune`", Classifier(time_limit=1).fit, x, y)

    def test_the_test_rows_have_no_part_in_it(self):
        warnings.simplefilter("ignore")
        files = []
        for seed in 0, 1, 2:
            files.append(self.folder / f"{seed}.csv")
            np.savetxt(files[-1], np.column_stack(noisy(200, seed)), "%g", ",", header="a,b,c,d,e,f,label", comments="")
        job = ["train", "--data", files[0], "--tune", "--epochs", 2, "--ensemble", 2]
        for test in files[1:]:
            shown = run(*job, "--test-data", test, "--save", test.with_suffix(".w")).stdout
            self.assertRegex(shown, r"(?s)setting 2/\d+  held out .*\nmixing \d+% of setting .*\nout of fold  loss")
        self.assertEqual(*(test.with_suffix(".w").read_bytes() for test in files[1:]))
