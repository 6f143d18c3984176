"""Checkpoints, and weights files of every format version and from PyTorch."""

import json
import resource
import shutil
import signal
import struct
import subprocess
import time
import unittest
from pathlib import Path

from program import PROGRAM, SMALL, WithFolder, result_of, run

FIXTURES = Path(__file__).parent / "fixtures"


class Checkpoints(WithFolder):
    def test_ctrl_c_then_resume_gives_the_bits_of_an_unbroken_run(self):
        data = ["--limit", "3000"]
        job = [*data, "--stage", "v1.sequential", "--optimizer", "adamw", "--epochs", "2", "--seed", "5"]
        whole = result_of("train", *job, "--save", self.folder / "whole")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([PROGRAM, "train", *job], cwd=self.folder, **pipes) as process:
            process.stdout.readline()
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            self.assertIn("--resume interrupted-1.safetensors", process.communicate()[1])
        self.assertEqual(process.returncode, 130)
        resumed = result_of(
            "train", *data, "--resume", self.folder / "interrupted-1.safetensors", "--save", self.folder / "resumed"
        )
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "whole").read_bytes())
        self.assertEqual([epoch["loss"] for epoch in resumed["epochs"]], [epoch["loss"] for epoch in whole["epochs"]])

    def test_resuming_on_the_fastest_stage_gives_the_same_bits(self):
        job, checkpoint = ["--limit", 512, "--schedule", "constant"], self.folder / "c"
        result_of("train", *job, "--epochs", 3, "--save", self.folder / "whole")
        result_of("train", *job, "--epochs", 1, "--checkpoint", checkpoint)
        result_of("train", *job, "--epochs", 3, "--resume", checkpoint, "--save", self.folder / "resumed")
        self.assertEqual((self.folder / "resumed").read_bytes(), (self.folder / "whole").read_bytes())

    def test_resume_refuses_another_job_by_name(self):
        checkpoint, weights = self.folder / "c", self.folder / "w"
        result_of("train", *SMALL, "--checkpoint", checkpoint, "--save", weights)
        resume = ["train", *SMALL, "--resume", checkpoint]
        self.assert_refused([*resume, "--limit", 513], "other data: mnist (512 samples")
        self.assert_refused([*resume, "--model", "mlp-deep"], "as the model dense128,relu,dense10, not dense256")
        self.assert_refused([*resume, "--lr", 0.5], "with rate 0.2, not 0.5")
        self.assert_refused(["train", *SMALL, "--resume", weights], "--weights")

    def test_a_full_disk_or_divergence_leaves_the_old_file(self):
        checkpoint = self.folder / "c"
        job = ["train", "--limit", 512, "--stage", "v1", "--batch", 512, "--schedule", "constant"]
        result_of(*job, "--epochs", 1, "--checkpoint", checkpoint)
        before = checkpoint.read_bytes()
        done = run(
            *job,
            "--epochs",
            2,
            "--resume",
            checkpoint,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
        )
        self.assertEqual((done.returncode, "cannot write" in done.stderr), (1, True), done.stderr)
        self.assertEqual((checkpoint.read_bytes(), list(self.folder.iterdir())), (before, [checkpoint]))
        result_of(*job, "--epochs", 1, "--save", self.folder / "w")
        before = (self.folder / "w").rename(checkpoint).read_bytes()
        self.assert_refused([*job, "--lr", "1e30", "--checkpoint", checkpoint], "diverged", 1)
        self.assertEqual((checkpoint.read_bytes(), list(self.folder.iterdir())), (before, [checkpoint]))


class Files(WithFolder):
    def test_format_1_still_opens_whole(self):
        self.check_format("format-1")

    def test_format_2_still_opens_whole(self):
        self.check_format("format-2")

    def test_format_3_still_opens_whole(self):
        self.check_format("format-3", "format-2")

    def test_format_4_still_opens_whole(self):
        self.check_format("format-4", "kinds")
        self.check_format("format-4-members", "kinds")

    def test_a_table_that_is_now_read_another_way_still_resumes(self):
        """Its dates were categories, its identifier a number and its NA a gap, and its copies were split."""
        self.check_format("format-2-kinds", "kinds")

    def check_format(self, name, data=None):
        table = FIXTURES / f"{data or name}.csv"
        expected = json.loads((FIXTURES / f"{name}-predictions.json").read_text())
        checkpoint = shutil.copy(FIXTURES / f"{name}-checkpoint.safetensors", self.folder)
        result_of("train", "--data", table, "--resume", checkpoint, "--epochs", 4)
        for weights in [FIXTURES / f"{name}-weights.safetensors", checkpoint]:  # the first is after four epochs
            rows = result_of("predict", "--weights", weights, table)["predictions"]
            for row, (label, probability) in zip(rows, expected, strict=True):
                self.assertEqual(row["label"], label)
                self.assertAlmostEqual(row["probability"], probability, places=4)

    def test_pytorchs_weights_give_its_logits(self):
        self.check_logits("conv", lambda key: key)

    def test_so_do_those_with_batch_norm_under_other_names(self):
        self.check_logits("resnet", lambda key: key)
        self.check_logits("resnet", lambda key: "layer" + key.replace(".", "", key.count(".") - 1))

    def check_logits(self, fixture, name_of):
        contents = (FIXTURES / f"torch-{fixture}.safetensors").read_bytes()
        end = 8 + struct.unpack_from("<Q", contents)[0]
        header, data = json.loads(contents[8:end]), contents[end:]

        def values(key):
            first, last = header[key]["data_offsets"]
            return struct.unpack(f"<{(last - first) // 8}d", data[first:last])

        bare = json.dumps({name_of(key[6:]): one for key, one in header.items() if key.startswith("start.")}).encode()
        weights, images = self.folder / "w", self.folder / "x"
        weights.write_bytes(struct.pack("<Q", len(bare)) + bare + data)
        images.write_bytes(struct.pack(f">5I{len(values('x'))}d", 0xE04, *header["x"]["shape"], *values("x")))
        self.assert_refused(["predict", "--weights", weights, images], "give --model")
        model = json.loads(header["__metadata__"]["job"])["layers"]
        rows = result_of("predict", "--weights", weights, "--model", model, images)["predictions"]
        for ours, theirs in zip([logit for row in rows for logit in row["logits"]], values("logits"), strict=True):
            self.assertAlmostEqual(ours, theirs, places=5)


if __name__ == "__main__":
    unittest.main()
