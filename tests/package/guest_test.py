"""The package in someone else's process: signals, threads, forks and memory."""

import gc
import multiprocessing
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nnladder
import numpy as np
from joblib import cpu_count
from nnladder import Classifier, Note
from program import WithFolder
from samples import Quiet, in_new_python, pictures, points
from threadpoolctl import threadpool_limits

ENDLESS = 10**8  # epochs


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Guest(Quiet, WithFolder):
    def assert_interrupted_promptly(self, work):
        sent = []

        def interrupt():  # it runs only if the GIL is free
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        timer = threading.Timer(0.5, interrupt)
        self.addCleanup(timer.cancel)
        timer.start()
        self.assertRaises(KeyboardInterrupt, work)
        self.assertLess(time.monotonic() - sent[0], 2)

    def test_ctrl_c_stops_a_fit_and_leaves_its_checkpoint(self):
        x, y = pictures(3000)
        model = Classifier(epochs=ENDLESS, checkpoint=self.folder / "run")
        self.assert_interrupted_promptly(lambda: model.fit(x, y))
        self.assertFalse(hasattr(model, "classes_"))
        self.assertEqual(list(nnladder.load(self.folder / "run").classes_), [0, 1, 2])

    def test_ctrl_c_stops_a_sweep(self):
        grid = {"lr": [0.001, 0.002, 0.003]}
        self.assert_interrupted_promptly(lambda: nnladder.sweep(Classifier(epochs=ENDLESS), grid, *pictures(), folds=2))

    def test_ctrl_c_stops_a_prediction(self):
        x, y = pictures(shape=(1, 8, 8))
        model = Classifier("conv16k3p1,conv16k3p1,dense3", epochs=0, stage="v1.sequential").fit(x, y)
        self.assert_interrupted_promptly(lambda: model.predict(np.tile(x, (3000, 1, 1, 1))))

    def test_a_warning_that_is_an_error_stops_the_fit(self):
        with self.assertRaisesRegex(Note, "held-out"):
            Classifier("mlp", epochs=ENDLESS, patience=ENDLESS).fit(*points())

    def test_threads_fit_and_predict_as_one_does(self):
        x, y = pictures()
        shared = Classifier(epochs=1).fit(x, y)

        def work(seed):
            return Classifier(epochs=3, random_state=seed).fit(x, y).predict_proba(x), shared.predict_proba(x[seed:])

        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_equal(list(pool.map(work, range(12))), [work(seed) for seed in range(12)])

    def test_a_forked_child_fits_and_predicts(self):
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        x, y = pictures(3000)
        parents = Classifier(threads=2).fit(x, y)
        self.assertEqual(parents.score(x, y), 1)

        def work():
            assert parents.score(x, y) == Classifier(threads=2).fit(x, y).score(x, y) == 1

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        self.addCleanup(child.kill)
        child.join(60)
        self.assertEqual(child.exitcode, 0)

    def test_threadpoolctl_limits_the_threads(self):
        x, y = pictures(600)

        def threads():
            model = Classifier("mlp-deep", stage="v1", epochs=1).fit(x, y)
            return int(model.device_.split()[1])

        with threadpool_limits(1):
            self.assertEqual(threads(), 1)
        self.assertEqual(threads() > 1, cpu_count() > 1)

    def test_importing_loads_neither_the_driver_nor_pytorch(self):
        done = in_new_python("""
            import sys, nnladder
            assert "sklearn" not in sys.modules
            nnladder.Classifier()
            assert "torch" not in sys.modules and "libcuda" not in open("/proc/self/maps").read()""")
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_python_exits_while_a_daemon_thread_fits(self):
        done = in_new_python(f"""
            import threading, time, numpy, nnladder
            class Slow:
                def __del__(self, sleep=time.sleep): sleep(0.3)
            at_exit = Slow()
            fit = nnladder.Classifier(epochs={ENDLESS}, stage="v1").fit
            threading.Thread(target=fit, args=(numpy.eye(4), [0, 1, 0, 1]), daemon=True).start()
            time.sleep(0.3)""")
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_fits_and_failures_leave_no_memory_behind(self):
        x, y = pictures(1000)  # 360 KB, and as much in weights

        def fit(times):
            for _ in range(times):
                Classifier(epochs=1).fit(x, y).predict(x)
                self.assertRaises(ValueError, Classifier("dense2").fit, x, y)
            return resident_bytes()

        warm = fit(30)
        self.assertLess(fit(150) - warm, 15e6)
