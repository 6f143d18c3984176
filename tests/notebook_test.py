"""Executes the notebook. Its ./run stands in for the real one, and starts the programs that are already built."""

import os
import sys
import tempfile
from pathlib import Path

try:
    import ipykernel  # noqa: F401
    import matplotlib  # noqa: F401
    import nbclient
    import nbformat
except ImportError:
    sys.exit(77)  # skipped

import unittest

ROOT = Path(__file__).resolve().parent.parent
RUN = f"""
if [[ $1 == exercise ]]; then
  exec "{sys.executable}" "{ROOT}/exercises/check.py" --recipes "$NNLADDER_RECIPES" "${{@:2}}"
fi
exec "$NNLADDER" "$@"
"""


def executed(folder):
    notebook = nbformat.read(ROOT / "examples/ladder.ipynb", as_version=4)
    os.environ.pop("MPLBACKEND", None)
    nbclient.execute(notebook, cwd=folder, timeout=300)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


class Notebook(unittest.TestCase):
    def test_it_climbs_plots_and_checks_an_exercise(self):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "nnladder").mkdir()
            (Path(folder) / "nnladder/run").write_text(RUN)
            outputs = executed(folder)
        printed = "".join(output.get("text", "") for output in outputs)
        self.assertRegex(printed, r"(?s)v1.openmp +(bf16|fp32).*(dense_forward|needs a GPU).*Exercise 1 is")
        self.assertEqual(sum("image/png" in output.get("data", {}) for output in outputs), 1)

    def test_it_says_so_if_the_project_is_not_there(self):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "empty").mkdir()
            with self.assertRaisesRegex(nbclient.exceptions.CellExecutionError, "FileNotFoundError.*upload it"):
                executed(f"{folder}/empty")


if __name__ == "__main__":
    unittest.main()
