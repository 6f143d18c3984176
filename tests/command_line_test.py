"""train, compare and sweep, run as a user would."""

import json
import os
import pty
import runpy
import subprocess
import unittest
from pathlib import Path

from program import PROGRAM, SMALL, WithFolder, result_of, run


class Train(WithFolder):
    def test_default_job_learns_mnist(self):
        result = result_of("train")
        self.assertGreaterEqual(result["test"]["accuracy"], 0.975)
        self.assertEqual(result["steps_per_epoch"], 469)
        self.assertEqual([set(epoch) for epoch in result["epochs"]], [{"loss", "accuracy", "seconds"}] * 3)
        self.assertEqual(set(result["seconds"]), {"load", "setup", "train", "evaluate"})
        self.assertEqual(result["model"], "dense128,relu,dense10")

    def test_cnn_learns(self):
        result = result_of("train", "--model", "cnn", "--limit", 4000, "--batch", 64, "--epochs", 1)
        self.assertGreater(result["test"]["accuracy"], 0.94)

    def test_without_a_gpu_auto_says_so_in_one_line(self):
        done = run("train", *SMALL, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, r"\Annladder: no .*GPU.*; using v1.openmp\n\Z")

    def test_saved_weights_give_the_same_score(self):
        path = self.folder / "w.safetensors"
        trained = result_of("train", *SMALL, "--model", "dense16,tanh,dense10", "--save", path)
        self.assertEqual(result_of("train", "--limit", 512, "--weights", path, "--epochs", 0)["test"], trained["test"])

    def test_seed_decides_the_result(self):
        first, again, other = (result_of("train", *SMALL, "--seed", seed)["test"] for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_validation_is_scored_each_epoch(self):
        result = result_of("train", "--limit", 1000, "--validation", 232)
        self.assertEqual(result["steps_per_epoch"], 6)
        self.assertGreater(result["epochs"][-1]["validation"]["accuracy"], 0.5)

    def test_divergence_names_the_step_and_keeps_the_old_file(self):
        path = self.folder / "w.safetensors"
        result_of("train", *SMALL, "--save", path)
        before = path.read_bytes()
        self.assert_refused(["train", *SMALL, "--lr", "1e30", "--save", path], "diverged at step", 1)
        self.assertEqual(path.read_bytes(), before)

    def test_progress_bar_appears_on_a_terminal_only(self):
        reader, terminal = pty.openpty()
        subprocess.run([PROGRAM, "train", *SMALL], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        self.assertIn(b"####] 4/4", os.read(reader, 10000))
        self.assertNotIn("#", run("train", *SMALL).stderr)

    def test_bad_usage_gets_one_line(self):
        for arguments, text in [
            (["--bogus"], "--bogus"),
            (["--batch", "0"], "--batch: '0'"),
            (["--lr", "nan"], "--lr: 'nan'"),
            (["--epochs"], "--epochs"),
            (["--optimizer", "lion"], "sgd, adam, adamw"),
            (["--betas", "0.9,0.99"], "--optimizer adam"),
            (["--stage", "v9"], "unknown stage"),
            (["--stage", "v1.openmp", "--precision", "tf32"], "no tf32"),
            (["--model", "dense7"], "7 outputs, but the data has 10 classes"),
            (["--model", "conv4k40,dense10"], "layer 1 'conv4k40'"),
            (["--data", "no\nwhere"], "no such file"),
            (["--weights", __file__], "not a safetensors file"),
            (["--save", self.folder / "absent" / "w"], "cannot write"),
            (["--limit", "5", "--validation", "5"], "leaves none"),
        ]:
            with self.subTest(arguments):
                done = self.assert_refused(["train", *arguments], text)
                self.assertEqual((done.stdout, done.stderr.count("\n")), ("", 1))


class Ladder(WithFolder):
    def test_compare_covers_every_stage_that_runs(self):
        stages = {row["stage"]: row for row in result_of("stages")["stages"]}
        self.assertGreaterEqual(len(stages), 14)
        here = [name for name, row in stages.items() if row["runs_here"]]
        result = result_of("compare", *SMALL, "--seconds", "600")  # a busy machine finishes too
        rows = result["stages"]
        not_run = [row["stage"] for row in result["not_run"] if row["reason"]]
        self.assertEqual(not_run, [name for name in stages if name not in here])
        self.assertEqual([row["stage"] for row in rows], here)
        for row in rows:
            self.assertFalse(row["extrapolated"])
            self.assertLess(row["weight_error"], 1e-4 if row["precision"] == "fp32" else 1e-2)
            self.assertAlmostEqual(row["accuracy"], rows[0]["accuracy"], delta=0.01)
        seconds = {row["stage"]: row["seconds"] for row in rows}
        for row in rows[1:]:
            self.assertEqual(row["baseline"], stages[row["stage"]]["baseline"])
            self.assertAlmostEqual(row["speedup_over_previous"], seconds[row["baseline"]] / row["seconds"])

    def test_each_stage_but_the_first_names_an_earlier_one_as_its_baseline(self):
        first, *later = result_of("stages")["stages"]
        self.assertIsNone(first["baseline"])
        earlier = [first["stage"]]
        for row in later:
            self.assertIn(row["baseline"], earlier)
            earlier.append(row["stage"])

    def test_the_report_has_the_stages_own_baselines(self):
        listed = runpy.run_path(str(Path(__file__).parent.parent / "report/results.py"))["BASELINES"]
        own = {row["stage"]: row["baseline"] for row in result_of("stages")["stages"]}
        self.assertEqual(listed, {stage: own[stage] for stage in listed})

    def test_without_a_gpu_each_stage_says_why_it_cannot_run(self):
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        for command in (["stages"], ["compare", *SMALL]):
            self.assertRegex(run(*command, env=hidden).stdout, r"Not \w+: v2.naive, .*, v4.cublas\n  no .*GPU")
        self.assertRegex(run("train", "--stage", "v3", env=hidden).stderr, "stage v3 cannot run this job: no .*GPU")

    def test_compare_marks_a_stage_that_it_stopped(self):
        self.assertRegex(run("compare", "--stage", "v1", "--seconds", "0.1").stdout, r"v1.sequential.*\* \d+ steps")

    def test_a_version_has_only_its_own_stages(self):
        program = Path(PROGRAM).parent / "v1_cpu_sequential" / "v1_cpu_sequential"
        rows = json.loads(subprocess.check_output([program, "stages", "--json"]))["stages"]
        self.assertEqual([row["stage"] for row in rows], ["v1.sequential", "v1.openmp"])


class Sweep(WithFolder):
    def test_each_run_gives_the_bits_that_it_gives_alone(self):
        best, alone = self.folder / "best", self.folder / "alone"
        job = [*SMALL, "--validation", 100]
        result = result_of("sweep", *job, "--lr", "0.001,1e30,0.1", "--momentum", "0,0.5", "--seeds", 3, "--save", best)
        settings = result["settings"]
        self.assertEqual([setting["lr"] for setting in settings], [0.1, 0.1, 0.001, 0.001, 1e30, 1e30])
        self.assertIn("diverged at step", settings[-1]["runs"][0]["diverged"])
        for setting in settings[:2]:
            flags = [*job, "--lr", setting["lr"], "--momentum", setting["momentum"]]
            self.assertAlmostEqual(setting["mean"], sum(one["validation"]["accuracy"] for one in setting["runs"]) / 3)
            for one in setting["runs"]:
                single = result_of("train", *flags, "--seed", one["seed"])
                self.assertEqual(single["epochs"][-1]["validation"], one["validation"])
        winner = ["--lr", settings[0]["lr"], "--momentum", settings[0]["momentum"], "--seed", result["best"]["seed"]]
        result_of("train", *SMALL, *winner, "--save", alone)  # on all the rows
        self.assertEqual(alone.read_bytes(), best.read_bytes())

    def test_only_sweep_takes_lists(self):
        self.assert_refused(["train", "--lr", "0.1,0.2"], "--lr: '0.1,0.2' is not a number")
        self.assert_refused(["sweep", *SMALL, "--lr", "1e30"], "every run diverged", 1)


if __name__ == "__main__":
    unittest.main()
