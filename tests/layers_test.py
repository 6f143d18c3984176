"""The lint's check of the direction of includes."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "scripts"))

from check_layers import faults_in  # noqa: E402


def includes(source, header):
    return list(faults_in(source, f'#include "{header}"\n'))


class Layers(unittest.TestCase):
    def test_a_folder_uses_what_is_below_it(self):
        for source, header in [
            ("library/network.cpp", "common/workflow/plan.hpp"),
            ("common/formats/csv.cpp", "common/data/dataset.hpp"),
            ("v3_tiled_batched/main.cpp", "app/command_line.hpp"),
            ("v4_fused_streams/engines/a.cu", "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"),
            ("examples/classify.cpp", "nnladder/nnladder.hpp"),
            ("python/binding/module.cpp", "nnladder/nnladder.hpp"),
        ]:
            self.assertEqual(includes(source, header), [])

    def test_and_nothing_above_or_beside_it(self):
        for source, header in [
            ("library/network.cpp", "app/options.hpp"),
            ("common/data/schema.hpp", "common/formats/splits.hpp"),
            ("common/file.hpp", "common/data/dataset.hpp"),
            ("common/train/engine.hpp", "../workflow/loop.hpp"),
            ("common/workflow/plan.cpp", "v1_cpu_sequential/stages.hpp"),
            ("v3_tiled_batched/stages.cu", "app/command_line.hpp"),
            ("v3_tiled_batched/stages.cu", "v4_fused_streams/gemm/divisor.cuh"),
            ("v4_fused_streams/gemm/gemms.cuh", "v4_fused_streams/conv/band/band.cuh"),
            ("v4_fused_streams/network/conv_stack.cu", "v4_fused_streams/persistent/cnn/task.cuh"),
            ("library/include/nnladder/nnladder.hpp", "common/error.hpp"),
            ("python/binding/module.cpp", "common/error.hpp"),
            ("python/binding/module.cpp", "library/contents.hpp"),
        ]:
            self.assertEqual(includes(source, header), [f"{source}:1: may not include {header}"])

    def test_the_persistent_kernels_leave_lanes_to_the_tiles(self):
        for line in ("const int g = lane() / 4;", "x += __shfl_xor_sync(all, x, 1);"):
            self.assertEqual(len(list(faults_in("v4_fused_streams/persistent/cnn/tail.cuh", line))), 1)
            self.assertEqual(list(faults_in("v4_fused_streams/tiles/rows.cuh", line)), [])

    def test_only_the_command_prints_or_spells_a_flag(self):
        for line in ('throw InputError("give --data");', 'fmt::print("x");'):
            self.assertEqual(len(list(faults_in("common/workflow/plan.cpp", line))), 1)
            self.assertEqual(list(faults_in("app/train.cpp", line)), [])


if __name__ == "__main__":
    unittest.main()
