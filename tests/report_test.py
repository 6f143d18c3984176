"""The pages against the measurements that they are generated from, and against the files that they name."""

import copy
import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from report import benchmarks, evidence, measure, pages, text  # noqa: E402
from report.results import MEASURED, PUBLISHED, TEXTBOOK, WORKLOADS, Results  # noqa: E402

PAGES = [*pages.PAGES, *ROOT.glob("docs/*.md"), *ROOT.glob("v[1-4]_*/README.md"), ROOT / "exercises/README.md"]


def read(path):
    return path.read_text(encoding="utf-8")


def with_invented_gpu():
    """Test input for the GPU's tables: each stage takes half as long as the one before."""
    stages = ["v1.sequential", *evidence.CASES, "v4.cublas"]
    kinds = ["copy", "update", *(f"dense_{name} 2048x2048" for name in ("forward", "backward", "gradient", "update"))]
    kinds.append("dense_forward 128x784")
    rates = {"blocks": 4, "block_threads": 32, "us": 1.0, "FLOP/s": 1e12, "bytes/s": 1e11, "calls_a_step": 1}
    epochs = {
        f"epoch/{work}/{stage}/{precision}": {"us": 8192e3 / 2**i, "step_us": 8192 / 2**i, "spread": 0.1}
        for work in WORKLOADS + TEXTBOOK
        for i, stage in enumerate(stages)
        for precision in ("fp32", "bf16", "fp16")
    }
    limits = [
        "ceiling/fp32",
        "ceiling/bf16",
        "ceiling/fp16",
        "ceiling/memory",
        "ceiling/cublas-bf16",
        "ceiling/cublas-fp32",
    ]
    limits += [f"floor/{name}" for name in ("launch", "launch-and-wait", "kernel-in-graph", "cluster-barrier")]
    counts = dict.fromkeys(
        ["launches", "requests", "shared_loads", "bank_conflicts", "dram_bytes", "worst_sectors_a_request"], 4
    )
    timeline = {"spans": [[1, "gather", 0, 2], [2, "copy", 1, 2]]}
    trained = dict.fromkeys(["seeds", "epochs", "samples", "seconds", "step_us"], 3) | {"accuracy": 0.5, "deviation": 0}
    invented = {
        "epochs": epochs | {name.replace("epoch/", "dropout/"): row for name, row in epochs.items()},
        "resnet": {f"cifar/{trainer}": trained for trainer in ("torch", "nnladder", "preset")},
        "repeat": epochs | {f"no-hopper/{name}": row for name, row in epochs.items()},
        "turing": epochs,
        "jax": {f"{work}/jax-scan/bf16": {"step_us": 2.0 * 4**i} for i, work in enumerate(TEXTBOOK)}
        | {"sweep/shared": {"step_us": 3.0}},
        "choice": {
            "choice/0/v4.graph/bf16": {"step_us": 8.0},
            "choice/0/v4.onchip/bf16": {"step_us": 2.0},
            "choice/1/v4.graph/bf16": {"step_us": 5.0},
        },
        "kernels": {f"kernel{name[5:]}/{i}:{kind}": rates for name in epochs for i, kind in enumerate(kinds)},
        "card": {name: rates if name.startswith("ceiling") else {"us": 1.0} for name in limits},
        "prediction": {"predict/mlp:10000/v4.onchip/bf16": {"us": 500.0}, "torch/mlp:10000/cuda": {"us": 1000.0}},
        "cudnn": {"convolution/8x4x16x32k3/forward": {"us": 2.0}, "cudnn/8x4x16x32k3/forward": {"us": 3.0}},
        "counters": {f"{work}/{stage}": counts for work in WORKLOADS for stage in stages},
        "ablations": {f"step/{work}/graphs/fp32": {"step_us": 0.25} for work in WORKLOADS},
        "cifar": {
            "data": {"steps": 4, "epochs": 2, "train": 500, "test": 100},
            "v4.graph": {
                "precision": "bf16",
                "seconds": 1.0,
                "extrapolated": False,
                "speedup_over_v1": 9,
                "accuracy": 0.5,
            },
        },
        "traces": {
            "example": {"text": "a profile"},
            "v4.fused": timeline,
            "v4.streams": timeline,
            "cnn/v4.fused": timeline,
            "cnn/v4.streams": timeline,
        },
    }
    published = Results(PUBLISHED)
    invented |= {part: published.rows(part) for part in ("nsight", "many", "airbench")}
    invented["epochs"] |= {f"changed/{name}": row for name, row in published.rows("epochs", "changed/").items()}
    results = Results("two-cores")
    results.machine |= {"fp32_lanes": "128", "sm_count": "132"}
    results.parts |= {part: {"machine": results.machine, "rows": rows} for part, rows in invented.items()}
    results.parts["airbench"]["machine"] = published.parts["airbench"]["machine"]
    results.parts["process"]["rows"] |= dict.fromkeys(["sweep", "long-sweep"], {"seconds": 1.0, "step_us": 1.0})
    return results


class Pages(unittest.TestCase):
    def test_no_table_or_excerpt_is_stale(self):
        for path, wanted in pages.rendered(Results(PUBLISHED)).items():
            self.assertEqual(read(path), wanted, f"{path} is stale: ./run report render --name {PUBLISHED}")
            self.assertNotIn("Not measured", wanted, path)
            self.assertEqual(len(pages.BLOCK.findall(wanted)), wanted.count("<!-- generated"), path)

    def test_a_changed_measurement_changes_the_page(self):
        results = Results(PUBLISHED)
        slower = copy.deepcopy(results)
        for row in slower.rows("learning").values():
            row["accuracy"] -= 0.001
        for path in (ROOT / "README.md", ROOT / "report/README.md"):
            self.assertNotEqual(pages.rendered(slower)[path], pages.rendered(results)[path])

    def test_a_gpu_fills_every_table(self):
        results = with_invented_gpu()
        for page in [pages.TEMPLATE, *pages.PAGES]:
            for _, name, _ in pages.BLOCK.findall(read(page)):
                if not name.startswith("figure "):
                    self.assertNotIn("Not measured", pages.block(name, results), name)

    def test_an_excerpt_must_be_found_once(self):
        tiled = "v3_tiled_batched/tiled.cuh"
        self.assertIn("```cpp\nusing Tiled = TiledWith<0>;\n```", pages.excerpt(tiled, "using Tiled", "Tiled"))
        for first, last in (("no such line", "}"), ("__syncthreads", "}"), ("using Tiled", "no such line")):
            self.assertRaises(LookupError, pages.excerpt, tiled, first, last)

    def test_another_card_gets_a_page_of_its_own(self):
        results = with_invented_gpu()
        results.machine |= {"card": "Tesla T4", "driver": "12.4", "toolkit": "CUDA 12.4", "sm_count": "40"}
        del results.parts["card"]["rows"]["floor/cluster-barrier"]
        ((path, page),) = pages.rendered(results).items()
        self.assertEqual(path, MEASURED / results.name / "README.md")
        self.assertIn("Measured on Tesla T4", page)
        self.assertNotRegex(page, r"(?i)h[12]00|hopper|wgmma|cluster|132 SMs")
        self.assert_links_lead_somewhere(path, page)

    def test_figures_in_sentences_follow_the_rows(self):
        sentence = 'It is <span data-figure="resident-wide-gain">9</span> times as fast.'
        self.assertIn(">2.0</span> times", pages.filled(sentence, with_invented_gpu(), ROOT))
        used = {name for page in pages.PAGES for _, name, _ in pages.SPAN.findall(read(page))}
        self.assertEqual(used, set(pages.QUOTED))

    def test_a_new_stage_changes_no_other_gain(self):
        results = with_invented_gpu()
        before = pages.block("speedups", results).splitlines()
        rows = {}
        for name, row in results.parts["epochs"]["rows"].items():
            if "/v4.fused/" in name:
                rows[name.replace("v4.fused", "v3.mine")] = row | {"us": 1.0}
            rows[name] = row
        results.parts["epochs"]["rows"] = rows
        after = pages.block("speedups", results).splitlines()
        self.assertEqual([line for line in after if "v3.mine" not in line], before)
        self.assertEqual(len(after), len(before) + 1)

    def test_gains_are_over_the_stage_before(self):
        rows = pages.block("speedups", with_invented_gpu())
        self.assertIn("| `v3.tiled` | fp32 | 256 ms | 256 µs | 10% | 2.00x | 32.0x |", rows)
        self.assertIn("| 10% | 16.0x |", rows.splitlines()[-1])  # v4.cublas, over v4.tensor

    def test_a_gain_that_is_mostly_noise_does_not_matter_most(self):
        for noisy in ("v4.fused", "v4.streams"):
            results = with_invented_gpu()
            results.first("epochs", "epoch/cnn:256/v4.streams/")["us"] /= 1.5
            results.first("epochs", "epoch/mlp:128/v4.streams/")["us"] /= 2
            self.assertIn("`mlp:128` (4.00x)", pages.block("wide_ladder", results))
            results.first("epochs", f"epoch/mlp:128/{noisy}/")["spread"] = 0.8
            self.assertRegex(pages.block("wide_ladder", results), r"`v4.streams` .* `cnn:256` \(3.00x\)")

    def test_each_idea_is_set_against_the_row_above(self):
        table = pages.block("graph_ideas", with_invented_gpu())
        self.assertIn("| `v4.resident` | 1.00 µs |", table)
        self.assertIn("| With graphs | 0.250 µs (4.00x) |", table)
        self.assertIn("| And PDL: `v4.graph` | 0.500 µs (0.500x) |", table)

    def test_the_top_stage_is_the_one_that_auto_takes(self):
        results = with_invented_gpu()
        self.assertEqual(results.top_stage("mlp-wide:2048"), "v4.onchip")
        results.first("epochs", "epoch/mlp-wide:2048/v4.onchip/")["passed_over"] = 1
        self.assertEqual(results.top_stage("mlp-wide:2048"), "v4.graph")

    def test_means_are_geometric(self):
        results = with_invented_gpu()
        self.assertIn("over all 2 is 2.00x", pages.block("choice", results))
        self.assertNotIn("Geometric mean", pages.block("headline", results))  # of all ten, or of none
        ours = results.step_us("mlp:128", "v4.onchip")
        peers = {f"{work}/jax/bf16": {"step_us": ours} for work in WORKLOADS + TEXTBOOK}
        peers["mlp:128/jax/bf16"]["step_us"] *= 1024
        results.parts |= {"peers": results.parts["peers"] | {"rows": peers}, "jax": results.parts["jax"] | {"rows": {}}}
        self.assertRegex(pages.block("headline", results), r"Geometric mean.*\*\*2.00x")

    def test_predictions_use_the_cards_own_lanes(self):
        results = with_invented_gpu()
        predict = evidence.CASES["v3.tiled"].prediction
        with_128 = predict(results).us
        results.machine["fp32_lanes"] = "64"
        self.assertEqual(predict(results).us, with_128 / 2)

    def test_any_part_may_be_missing(self):
        whole = with_invented_gpu()
        for part in whole.parts:
            for kept in ({part}, set(whole.parts) - {part}):
                results = copy.copy(whole)
                results.parts = {name: whole.parts[name] for name in kept}
                self.assertIn("Measured on", *pages.rendered(results).values())

    def test_a_machine_without_a_gpu_has_its_cpu_rows(self):
        (study,) = pages.rendered(Results("two-cores")).values()
        self.assertIn("| `v1.openmp` | fp32 |", study)
        self.assertNotIn("| `v4.graph` | bf16 |", study)

    def test_links_lead_somewhere(self):
        for page in PAGES:
            self.assert_links_lead_somewhere(page, read(page))

    def assert_links_lead_somewhere(self, page, markdown):
        prose = re.sub(r"```.*?```", "", markdown, flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            self.assertTrue(path.exists(), f"{page}: {target}")
            if anchor:
                headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                self.assertIn(anchor, anchors, page)


class Commits(unittest.TestCase):
    def test_published_rows_belong_to_a_commit(self):
        for name in (PUBLISHED, "h100", "two-cores", "amx"):
            for part in Results(name).parts.values():
                self.assertRegex(part["machine"]["commit"], r"^[0-9a-f]+$")

    def test_a_part_from_another_commit_is_named(self):
        results = Results(PUBLISHED)
        for part in results.parts.values():
            part["machine"] |= {"commit": "aaa", "date": "2020-01-01"}
            part["rows"] = {name: row for name, row in part["rows"].items() if "measured" not in row}
        results.parts["scaling"]["machine"] |= {"commit": "bbb", "date": "2020-02-02"}
        self.assertRegex(
            pages.block("machine", results),
            r"at commit `aaa`, on 2020-01-01, in [\d.]+ minutes. `scaling`: at commit `bbb`, on 2020-02-02. Peers",
        )


@unittest.skipUnless(shutil.which("git"), "no git")
class InACheckout(unittest.TestCase):
    def setUp(self):
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        patch = mock.patch.object(measure, "ROOT", self.root)
        patch.start()
        self.addCleanup(patch.stop)
        shutil.copytree(ROOT / "report", self.root / "report", ignore=shutil.ignore_patterns("figures", "measured"))
        (self.root / ".gitignore").write_text("__pycache__\n")
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "first"]):
            subprocess.run(["git", *command], cwd=self.root, capture_output=True, check=True)

    def test_named_rows_are_refused_while_code_is_uncommitted(self):
        (self.root / "report/measured").mkdir()
        (self.root / "report/measured/card.json").write_text("rows")
        (self.root / "report/README.md").write_text("a page")
        self.assertEqual(measure.uncommitted_code(), [])
        (self.root / "kernel.cu").write_text("code")
        command = [sys.executable, "-m", "report", "card", "--name", "t4"]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 2)
        self.assertIn("kernel.cu has changed", done.stderr)

    def test_a_part_that_runs_no_benchmark_still_names_its_commit(self):
        def recorded():
            folder = self.root / "report/measured"
            with mock.patch.dict(measure.PARTS, learning=lambda _: {"a row": {}}):
                measure.record(mock.Mock(facts={}, stage=""), "learning", folder)
            return json.loads(read(folder / "learning.json"))["machine"]["commit"]

        head = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=self.root, text=True).strip()
        self.assertEqual(recorded(), head)
        (self.root / "kernel.cu").write_text("code")
        self.assertEqual(recorded(), f"{head}-dirty")

    def test_a_stage_measured_alone_replaces_its_rows_and_names_its_commit(self):
        folder = self.root / "report/measured/card"
        folder.mkdir(parents=True)
        shutil.copy(MEASURED / PUBLISHED / "epochs.json", folder)
        before = json.loads(read(folder / "epochs.json"))
        name = "epoch/mlp:128/v4.graph/bf16"
        with mock.patch.dict(measure.PARTS, epochs=lambda _: {name: {"us": 1.0}}):
            measure.record(mock.Mock(facts={"commit": "abc"}, stage="v4.graph"), "epochs", folder)
        with mock.patch("report.results.MEASURED", folder.parent):
            results = Results("card")
        after = results.parts["epochs"]
        self.assertEqual(after["machine"], before["machine"])
        self.assertEqual(list(after["rows"]), list(before["rows"]))
        self.assertEqual([key for key, row in after["rows"].items() if row != before["rows"][key]], [name])
        self.assertRegex(
            pages.block("machine", results),
            f"at commit `{before['machine']['commit']}`.* `v4.graph` in `epochs`: at commit `abc`",
        )


class Numbers(unittest.TestCase):
    def test_three_digits_in_a_fitting_unit(self):
        shown = [text.duration(us) for us in (0.07, 4.044, 99.96, 999.7, 1234, 2.5e6)]
        self.assertEqual(shown, ["0.0700 µs", "4.04 µs", "100 µs", "1.00 ms", "1.23 ms", "2.50 s"])

    def test_repetitions_become_a_median_and_a_spread(self):
        runs = [{"real_time": 9.0}, {"real_time": 14.0, "label": "extrapolated"}, {"real_time": 10.0}]
        self.assertEqual(benchmarks.summary_of(runs), {"us": 10.0, "spread": 0.5, "extrapolated": True})

    def test_a_failed_repetition_leaves_no_time(self):
        runs = [{"real_time": 9.0}, {"real_time": 0, "error_occurred": True, "error_message": "disagrees"}]
        self.assertEqual(benchmarks.summary_of(runs), {"error": "disagrees"})


if __name__ == "__main__":
    unittest.main()
