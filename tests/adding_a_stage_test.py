"""Follows docs/adding-a-stage.md on a copy of v3, and runs the new stage on the CPU emulator."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["NNLADDER_BUILD"])
GUIDE = (ROOT / "docs/adding-a-stage.md").read_text(encoding="utf-8")


def follow_the_guide(folder):
    shutil.copytree(ROOT / "v3_tiled_batched", folder / "v3_tiled_batched")
    subprocess.run(re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1], shell=True, cwd=folder, check=True)
    for hunk in re.search(r"```diff\n(.*?)```", GUIDE, re.DOTALL)[1].split("--- ")[1:]:
        name, *lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        path = folder / name.strip()
        assert path.read_text().count(old) == 1, hunk
        path.write_text(path.read_text().replace(old, new))


def compile_v3(folder):
    """By the build's own command, but from the copy, and without optimizing, which is quicker."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if entry["file"].endswith("v3_tiled_batched_stages_cu.cpp"))
    command = re.sub(r" -MD .* -o \S+", "", command).replace(" -I", f" -I{folder} -I", 1)
    subprocess.run([*shlex.split(command), "-O0", "-o", folder / "v3.o"], cwd=BUILD, check=True)


def linked(program, folder):
    """The new object comes first, and so takes the place of the library's."""
    commands = subprocess.check_output(["ninja", "-t", "commands", f"tests/emulator/{program}"], cwd=BUILD, text=True)
    words = shlex.split(commands.splitlines()[-1])
    at = words.index("-o")
    words[at : at + 2] = ["-o", folder / program, folder / "v3.o"]
    subprocess.run(words, cwd=BUILD, check=True)
    return folder / program


class AddingAStage(unittest.TestCase):
    @unittest.skipIf((ROOT / "v3_tiled_batched/mine.cuh").exists(), "the guide has been followed here")
    def test_the_guide_ends_in_a_stage_that_the_suite_and_the_commands_find(self):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            follow_the_guide(folder)
            compile_v3(folder)
            suite = [linked("emulator_test", folder), "--gtest_filter=*/Tiny.*/v3_mine*"]
            self.assertRegex(subprocess.check_output(suite, text=True), r"\[  PASSED  \] [1-9]")
            job = ["--model", "dense4,relu,dense10", "--data", ROOT / "data/mnist", "--limit", "16", "--batch", "8"]
            command = [linked("emulator_program", folder), "profile", *job, "--stage", "v3.mine", "--json"]
            result = json.loads(subprocess.check_output(command))
        self.assertEqual(result["stage"], "v3.mine")
        self.assertIn("dense_forward 4x784", [kernel["name"] for kernel in result["kernels"]])

    def test_the_lists_that_it_names_exist(self):
        lists = re.findall(r"^\| `(\S+)` \| `(\w+)`", GUIDE, re.MULTILINE)
        self.assertTrue(lists)
        for path, name in lists:
            self.assertIn(f"{name} = ", (ROOT / path).read_text(encoding="utf-8"))


if __name__ == "__main__":
    unittest.main()
