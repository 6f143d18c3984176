"""Holds what still spells the recipe's options to their table."""

import ast
import inspect
import os
import subprocess
import unittest
from pathlib import Path

import nnladder
from nnladder import _core

ROOT = Path(__file__).resolve().parents[2]


class Options(unittest.TestCase):
    def test_the_estimators_take_them(self):
        self.assertEqual(_core.RECIPE_OPTIONS["lr"], "float")
        for estimator in (nnladder.Classifier, nnladder.Regressor):
            self.assertEqual(set(_core.RECIPE_OPTIONS) - set(inspect.signature(estimator).parameters), set())

    def test_the_stub_declares_them(self):
        module = ast.parse((ROOT / "python/nnladder/_core.pyi").read_text())
        (settings,) = [node for node in module.body if getattr(node, "name", "") == "Settings"]
        declared = {line.target.id: ast.unparse(line.annotation).removesuffix(" | None") for line in settings.body}
        self.assertEqual({name: declared.get(name) for name in _core.RECIPE_OPTIONS}, _core.RECIPE_OPTIONS)

    def test_the_command_has_a_flag_for_each(self):
        text = subprocess.check_output([os.environ["NNLADDER"], "train", "--help"], text=True)
        for name in _core.RECIPE_OPTIONS:
            flag = {"random_state": "seed", "shuffle": "no-shuffle"}.get(name, name.replace("_", "-"))
            self.assertRegex(text, rf"\s--{flag}\s")


if __name__ == "__main__":
    unittest.main()
