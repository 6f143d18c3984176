"""Follows docs/tables.md."""

import contextlib
import importlib.util
import os
import re
import subprocess
import unittest
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from program import WithFolder
from samples import passengers
from sklearn.base import clone
from threadpoolctl import threadpool_limits

PAGE = (Path(__file__).resolve().parents[2] / "docs/tables.md").read_text(encoding="utf-8")
SHELL, PYTHON, CLUSTER = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


class Tables(WithFolder):
    def setUp(self):
        super().setUp()
        frame, fate = passengers(500)
        self.labels = (fate == "saved").astype(int)
        frame.insert(0, "PassengerId", range(1, 501))
        frame["Ticket"] = [f"T{row // 3}" for row in range(500)]
        frame[:400].assign(Survived=self.labels).to_csv(self.folder / "train.csv", index=False)
        frame[400:].to_csv(self.folder / "test.csv", index=False)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def assert_submitted(self):
        submission = pd.read_csv("submission.csv")
        self.assertEqual(list(submission), ["PassengerId", "Survived"])
        self.assertEqual(list(submission.PassengerId), list(range(401, 501)))
        self.assertGreater(np.mean(submission.Survived == self.labels[400:].to_numpy()), 0.9)

    def test_the_commands_make_a_submission(self):
        script = 'nnladder() { "$NNLADDER" "$@"; }\n' + SHELL
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assert_submitted()

    def test_the_program_makes_one_too(self):
        with warnings.catch_warnings(record=True):
            exec(PYTHON, {})
        self.assert_submitted()

    @unittest.skipUnless(importlib.util.find_spec("distributed"), "needs Dask")
    def test_two_workers_give_the_scores_of_one_process(self):
        from distributed import LocalCluster

        names = {}
        with contextlib.ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(record=True))
            cluster = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None))
            stack.enter_context(mock.patch.dict(os.environ, DASK_SCHEDULER_ADDRESS=cluster.scheduler_address))
            exec(PYTHON + CLUSTER, names)
            with cluster.get_client() as client:
                fits = client.run(lambda dask_worker: dask_worker.state.executed_count)
            train = names["train"]
            alone = clone(names["search"]).set_params(n_jobs=1)
            with threadpool_limits(1):  # as Dask limits its workers
                alone.fit(train[names["features"]], train.Survived, groups=train.Ticket)
        self.assertEqual([count > 0 for count in fits.values()], [True, True])
        np.testing.assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (names["search"], alone)))
