"""Nothing that a user has, or that a run has finished, is lost."""

import json
import random
import re
import signal
import subprocess
import time
import unittest

from files import clusters, safetensors, table, write
from program import PROGRAM, WithFolder, result_of, run

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class LostWork(WithFolder):
    def setUp(self):
        super().setUp()
        self.data = table(self.folder / "data/train.csv", ["a", "b", "label"], clusters(random.Random(0), 100))
        self.job = ["--data", str(self.data), "--stage", "v1.sequential", "--model", "mlp"]
        self.endless = [PROGRAM, "train", *self.job, "--epochs", "1000000"]

    def test_no_output_overwrites_an_input_or_another_run(self):
        checkpoint, link = self.folder / "c", self.folder / "link"
        link.symlink_to(self.data)
        result_of("train", *self.job, "--epochs", 1, "--checkpoint", checkpoint)
        before = self.data.read_bytes(), checkpoint.read_bytes()
        for arguments, victim in [
            (["train", *self.job, "--save", self.data], "a file that is no such output"),
            (["train", *self.job, "--checkpoint", link], "a file that is no such output"),
            (["train", "--data", self.data.parent, "--save", self.data], "a file that is no such output"),
            (["train", "--test-data", self.data, "--save", self.data], "a file that is no such output"),
            (["sweep", *self.job, "--save", self.data], "a file that is no such output"),
            (["profile", *self.job, "--trace", self.data], "a file that is no such output"),
            (["train", *self.job, "--resume", checkpoint, "--save", checkpoint], "the checkpoint"),
            (
                ["train", *self.job, "--checkpoint", self.folder / "new", "--save", self.folder / "new"],
                "the checkpoint",
            ),
            (["train", *self.job, "--checkpoint", checkpoint], "another run's checkpoint"),
            (["train", *self.job, "--save", checkpoint], "another run's checkpoint"),
        ]:
            self.assert_refused(arguments, f"would overwrite {victim}")
        self.assertEqual((self.data.read_bytes(), checkpoint.read_bytes()), before)

    def test_an_output_replaces_only_an_earlier_one_of_its_kind(self):
        others = [
            write(self.folder / "test.csv", "a,b\n1,2\n"),
            write(self.folder / "other.json", '{"traceEvents":[]}'),
            safetensors(self.folder / "torch", {"1.weight": ((1,), [1])}),
        ]
        for path in others:
            before = path.read_bytes()
            for command in [["train", "--save"], ["train", "--checkpoint"], ["profile", "--trace"]]:
                self.assert_refused([*command, path, *self.job], "would overwrite a file")
            self.assertEqual(path.read_bytes(), before)
        weights = write(self.folder / "empty", "")
        for seed in range(2):
            before = weights.read_bytes()
            result_of("train", *self.job, "--epochs", 1, "--seed", seed, "--save", weights)
            self.assertNotEqual(weights.read_bytes(), before)

    def test_two_runs_never_share_a_checkpoint(self):
        checkpoint = self.folder / "c"
        with subprocess.Popen([*self.endless, "--checkpoint", checkpoint], **PIPES) as process:
            self.addCleanup(process.kill)
            while not process.stdout.readline().startswith("epoch"):
                pass
            done = run("train", *self.job, "--resume", checkpoint, "--epochs", 1)
            process.kill()
        self.assertIn("another run, which is still going", done.stderr)
        self.assertEqual(run("train", *self.job, "--resume", checkpoint, "--epochs", 5000).returncode, 0)

    def assert_resumable(self, process):
        said = process.stderr.read()
        self.assertEqual(process.wait(), 130, said)
        epoch, path = re.search(r"of epoch (\d+); add --resume (\S+)", said).groups()
        self.addCleanup((self.folder / path).unlink)
        self.assertEqual(run("train", *self.job, "--resume", self.folder / path, "--epochs", epoch).returncode, 0)

    def test_a_closed_pipe_or_a_hang_up_leaves_a_checkpoint(self):
        for end in [lambda process: process.stdout.close(), lambda process: process.send_signal(signal.SIGHUP)]:
            default = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
            with subprocess.Popen(self.endless, cwd=self.folder, preexec_fn=default, **PIPES) as process:
                process.stdout.readline()
                end(process)
                if not process.stdout.closed:
                    process.stdout.read()
                self.assert_resumable(process)

    def test_ctrl_c_in_a_folder_that_cannot_be_written_leaves_one_elsewhere(self):
        with subprocess.Popen(self.endless, cwd="/proc", **PIPES) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            process.stdout.read()
            self.assert_resumable(process)

    def test_ctrl_c_in_a_sweep_keeps_the_finished_runs(self):
        weights = self.folder / "w"
        sweep = [PROGRAM, "sweep", *self.job, "--epochs", "5", "--seeds", "90000", "--save", weights, "--json"]
        with subprocess.Popen(sweep, **PIPES) as process:
            process.stderr.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            result = json.loads(process.communicate()[0])
        self.assertEqual(process.returncode, 130)
        self.assertLess(0, len(result["settings"][0]["runs"]))
        self.assertGreater(result_of("evaluate", "--weights", weights, "--data", self.data)["accuracy"], 0.8)

    def test_a_long_runs_checkpoint_is_complete_and_cheap(self):
        job, checkpoint = ["train", *self.job, "--model", "dense3", "--epochs", 20000], self.folder / "c"
        self.assertEqual(run(*job, "--checkpoint", checkpoint, timeout=60).returncode, 0)
        self.assertNotIn("\nepoch ", run(*job, "--resume", checkpoint).stdout)


if __name__ == "__main__":
    unittest.main()
