"""The profile command, on whichever GPU the program has."""

import json
import unittest

from program import WithFolder, result_of, run

HAS_GPU = any(row["runs_here"] and row["stage"] == "v2.naive" for row in result_of("stages")["stages"])
JOB = ["--model", "dense16,relu,dense10", "--limit", 30, "--batch", 8]


class Refusals(WithFolder):
    def test_a_cpu_stage_has_no_kernels(self):
        self.assert_refused(["profile", *JOB, "--stage", "v1.openmp"], "v1.openmp runs on the CPU")

    def test_an_unwritable_trace_is_refused(self):
        self.assert_refused(["profile", *JOB, "--trace", self.folder / "absent" / "t.json"], "cannot write")


@unittest.skipUnless(HAS_GPU, "no GPU")
class Profile(WithFolder):
    def test_each_kernel_has_one_row(self):
        result = result_of("profile", *JOB, "--stage", "v3.padded")
        rows = {row["name"]: row for row in result["kernels"]}
        first = rows["dense_forward 16x784"]
        self.assertEqual((result["steps"], first["calls"]), (3, 3))
        self.assertEqual((first["grid"], first["block"]), ([1, 1, 1], [32, 32, 1]))
        self.assertAlmostEqual(first["flops_per_second"] * first["seconds"], 2 * 8 * 16 * 784, places=3)
        self.assertLess(first["flops_per_second"], result["ceilings"]["flops_per_second"] * 10)
        self.assertAlmostEqual(sum(row["share"] for row in result["kernels"]), 1)
        self.assertEqual((rows["copy"]["bound"], rows["copy"]["grid"]), ("transfer", None))

    def test_trace_has_a_track_for_each_stream(self):
        path = self.folder / "trace.json"
        done = run("profile", *JOB, "--stage", "v4.streams", "--steps", 2, "--trace", path)
        self.assertRegex(done.stdout, r"\ndense_update 16x784 +2 +[\d.]+ .?s +[\d.]+%")
        self.assertEqual(run("profile", *JOB, "--stage", "v4.streams", "--steps", 2, "--trace", path).returncode, 0)
        events = json.loads(path.read_text())["traceEvents"]
        spans = [event for event in events if event["ph"] == "X"]
        tracks = {event["tid"] for event in events if event["name"] == "thread_name"}
        self.assertEqual({event["tid"] for event in spans}, tracks)
        self.assertEqual(len(tracks), 3)  # the main one, the copies, and the last layer's update
        forwards = [event for event in spans if event["name"] == "dense_forward 16x784"]
        self.assertLessEqual(forwards[0]["ts"] + forwards[0]["dur"], forwards[1]["ts"])


if __name__ == "__main__":
    unittest.main()
