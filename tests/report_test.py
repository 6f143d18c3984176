"""The pages against the measurements that they are generated from, and against the files that they name."""

import copy
import re
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from report import measure, pages, text  # noqa: E402
from report.results import Results  # noqa: E402

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("v[1-4]_*/README.md"), pages.STUDY]


def read(path):
    return path.read_text(encoding="utf-8")


class Pages(unittest.TestCase):
    def test_no_table_is_stale(self):
        name = re.search(r"\(measured/([^)]+)\)", read(pages.STUDY))[1]
        for path, wanted in pages.rendered(Results(name)).items():
            self.assertEqual(read(path), wanted, f"{path} is stale: ./run report render --name {name}")

    def test_a_changed_measurement_changes_the_page(self):
        results = Results(pages.PUBLISHED)
        slower = copy.deepcopy(results)
        slower.parts["epochs"]["rows"]["epoch/mlp:128/v4.onchip/bf16"]["step_us"] *= 1.05
        for path in (ROOT / "README.md", pages.STUDY):
            self.assertNotEqual(pages.filled(read(path), slower), pages.filled(read(path), results))

    def test_any_part_may_be_missing(self):
        whole = Results(pages.PUBLISHED)
        self.assertNotIn("Not measured", pages.filled(read(pages.STUDY), whole))
        for part in whole.parts:
            for kept in ({part}, set(whole.parts) - {part}):
                results = copy.copy(whole)
                results.parts = {name: whole.parts[name] for name in kept}
                self.assertIn("Measured on", pages.filled(read(pages.STUDY), results))

    def test_a_machine_without_a_gpu_has_its_cpu_rows(self):
        study = pages.filled(read(pages.STUDY), Results("two-cores"))
        self.assertIn("| `v1.openmp` | fp32 |", study)
        self.assertNotIn("| `v4.graph` | bf16 |", study)

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
                path = page.parent / target if target else page
                self.assertTrue(path.exists(), f"{page}: {target}")
                if anchor:
                    headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                    self.assertIn(anchor, anchors, page)


class Numbers(unittest.TestCase):
    def test_three_digits_in_a_fitting_unit(self):
        shown = [text.duration(us) for us in (0.07, 4.044, 99.96, 999.7, 1234, 2.5e6)]
        self.assertEqual(shown, ["0.0700 µs", "4.04 µs", "100 µs", "1.00 ms", "1.23 ms", "2.50 s"])

    def test_repetitions_become_a_median_and_a_spread(self):
        runs = [{"real_time": 9.0}, {"real_time": 14.0, "label": "extrapolated"}, {"real_time": 10.0}]
        self.assertEqual(measure.summary_of(runs), {"us": 10.0, "spread": 0.5, "extrapolated": True})

    def test_a_failed_repetition_leaves_no_time(self):
        runs = [{"real_time": 9.0}, {"real_time": 0, "error_occurred": True, "error_message": "disagrees"}]
        self.assertEqual(measure.summary_of(runs), {"error": "disagrees"})


if __name__ == "__main__":
    unittest.main()
