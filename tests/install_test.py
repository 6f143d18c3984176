"""`meson install` into a folder, then the program and the library from there."""

import os
import shlex
import subprocess
import unittest
from pathlib import Path

from program import PROGRAM, WithFolder


class Install(WithFolder):
    def test_program_and_library_work_outside_the_checkout(self):
        def output(*command, **env):
            return subprocess.check_output(command, cwd=self.folder, env=os.environ | env, text=True)

        output("meson", "install", "-C", Path(PROGRAM).parent, "--no-rebuild", "--destdir", self.folder)
        program = next(self.folder.rglob("bin/nnladder"))
        self.assertEqual(len(list((program.parent.parent / "share/nnladder/mnist").glob("*.gz"))), 4)
        self.assertRegex(output(program, "train"), r"test .* accuracy 9[78]\.")

        package = next(self.folder.rglob("nnladder.pc")).parent
        search = {"PKG_CONFIG_PATH": str(package), "PKG_CONFIG_SYSROOT_DIR": str(self.folder)}
        flags = shlex.split(output("pkg-config", "--cflags", "--libs", "nnladder", **search))
        output("c++", "-std=c++20", Path(__file__).parent.parent / "examples/classify.cpp", *flags, "-o", "classify")
        libraries = f"{package.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        self.assertRegex(output("./classify", LD_LIBRARY_PATH=libraries), r"accuracy 0\.9[78]\d*\n.* is a 7,")


if __name__ == "__main__":
    unittest.main()
