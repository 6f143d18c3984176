"""Each exercise fails as handed out and passes with its solution, and a learner's usual mistakes are explained."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "exercises"
RECIPES = Path(os.environ["NNLADDER_RECIPES"])

AS_HANDED_OUT = {
    1: r"01_coalescing.cu:\d+ reads a, a warp touches 32 sectors of 32 bytes per request, and 4 would do",
    2: r"reads shared memory at 02_tiles.cu:\d+, but no thread of the block has written",
    3: r"03_padding.cu:\d+ reads shared memory, a warp takes 32 wavefronts per request, and 1 would do",
    4: r"04_transpose.cu:\d+ writes out, a warp touches 32 sectors",
    5: r"Every element is 0",
    6: r"06_vectors.cu:\d+ reads \w only 4 bytes",
    7: r" 0% of the loads",
    8: r"out\[0\]\[0\] is [\d.]+, but should be [\d.]+",
    9: r"Every element is 0",
    10: r"Launches: 3\. .*: 5\.",
}

# The exercise, a piece of its solution, what a learner might write there, and what they must be told.
MISTAKES = [
    (1, "  if (row >= m || column >= n) return;\n", "", r"(?s)m = 67.*(Out of bounds|A race)"),
    (1, "ceil_div(m, block.y)", "m / block.y + (m < 8)", r"No thread wrote c\[64\]\[0\]\. Of the 1273 elements, 57 "),
    (1, "column] = sum", "column] += sum", r"reads c\[0\]\[0\] at answer.cu:\d+ before anything has written it"),
    (1, "c[row * n + column] =", "c[row * n] =", r"A race: thread \(0, 0\) .* writes c\[0\]\[0\] .* thread \(1, 0\)"),
    (1, "block(32, 8)", "block(64, 32)", r"64 x 32 x 1 threads was refused"),
    (1, "void gemm(", "void my_gemm(", r"no function `gemm`"),
    (1, "  launch(gemm", "  c[0] = 0;\n  launch(gemm", r"answer.cu:\d+ uses the GPU's memory from the host"),
    (1, "a[row * k + l]", "a[(1L << 50) + l]", r"It crashed, on a pointer"),
    (1, "float sum = 0;", "float sum = 0", r"(?s)answer.cu:\d+.*It does not compile"),
    (2, "    __syncthreads();  // both tiles are complete\n", "", r"A race: .* unless a __syncthreads"),
    (2, "    __syncthreads();  // nobody still reads them\n", "", r"A race: .* unless a __syncthreads"),
    (2, "row < m && first_k + x < k ?", "first_k + x < k ?", r"Out of bounds: .* reads a\[2479\] .* \(67 x 37\)"),
    (2, "l < kTile;", "l <= kTile;", r"answer.cu:\d+ uses index 32 in an array of type 'float ?\[32\]'"),
    (5, "left[i] * right[j]", "a_tile[my_row + i][l] * right[j]", r"1.5 values are read from shared memory"),
    (6, "columns + column]", "columns + column + 1]", r"A misaligned address"),
    (7, "now ^= 1", "now = 0", r"A race"),
    (8, "  largest = warp_max(largest);", "  largest = 0;", r"(?s)inputs from -400.*Look for an overflow"),
]


def solution(number):
    return next(FOLDER.glob(f"solutions/{number:02}_*.cu"))


def check(*arguments, recipes=RECIPES):
    command = [sys.executable, FOLDER / "check.py", "--recipes", recipes, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def was_edited(number):
    command = ["git", "diff", "--quiet", "HEAD", "--", solution(number).name]
    return shutil.which("git") and subprocess.run(command, cwd=FOLDER, capture_output=True).returncode == 1


class Solutions(unittest.TestCase):
    """On the GPU too, if there is one."""

    def test_each_passes(self):
        for number in AS_HANDED_OUT:
            with self.subTest(number):
                done = check(number, "--solution")
                self.assertEqual(done.returncode, 0, done.stdout)


class Exercises(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def changed(self, number, *changes):
        text = solution(number).read_text()
        for old, new in changes:
            self.assertIn(old, text)
            text = text.replace(old, new)
        (self.folder / "answer.cu").write_text(text)
        return self.folder / "answer.cu"

    def test_every_exercise_is_listed(self):
        self.assertEqual(len(check().stdout.splitlines()), len(AS_HANDED_OUT))

    def test_each_fails_as_handed_out(self):
        for number, reason in AS_HANDED_OUT.items():
            with self.subTest(number):
                if was_edited(number):
                    self.skipTest("its reader has been working on it")
                done = check(number)
                self.assertRegex(done.stdout, reason)
                self.assertEqual(done.returncode, 1)

    def test_mistakes_are_explained(self):
        for number, old, new, reason in MISTAKES:
            with self.subTest(old=old, new=new):
                done = check(number, self.changed(number, (old, new)))
                self.assertRegex(done.stdout, reason)
                self.assertEqual(done.returncode, 1)

    def test_other_right_answers_pass(self):
        as_template = [
            ("__global__ void gemm_kernel", "template <class T>\n__global__ void gemm_kernel"),
            ("launch(gemm_kernel", "launch(gemm_kernel<float>"),
            ("kTile = 32", "kTile = 16"),
        ]
        by_halves = [
            ("value += __shfl_xor_sync", "value += __shfl_down_sync"),
            ("sum = warp_sum(sum)", "sum = __shfl_sync(0xffffffff, warp_sum(sum), 0)"),
        ]
        for number, changes, found in ((2, as_template, "0.125 values"), (8, by_halves, "3 values")):
            done = check(number, self.changed(number, *changes), "--no-gpu")
            self.assertEqual(done.returncode, 0, done.stdout)
            self.assertIn(found, done.stdout)

    def test_the_gpus_checker_with_the_emulator_as_its_gpu(self):
        for name, source in (("trace", "trace"), ("on_emulator", "on_emulator"), ("on_gpu", "on_played_gpu")):
            shutil.copy(RECIPES / f"{source}.json", self.folder / f"{name}.json")
        for number, share in ((9, r"[\d.]+% of cuBLAS's speed"), (4, r"[\d.]+% of the speed of a plain copy")):
            self.assertRegex(check(number, "--solution", "--side", 32, recipes=self.folder).stdout, share)
        wrong_when_large = self.changed(1, ("column] = sum", "column] = sum + (k == 160)"))
        done = check(1, wrong_when_large, "--side", 160, recipes=self.folder)
        self.assertRegex(done.stdout, r"k = 160:\nc\[0\]\[0\] is .* 25600 are wrong")
        self.assertEqual(done.returncode, 1)


if __name__ == "__main__":
    unittest.main()
