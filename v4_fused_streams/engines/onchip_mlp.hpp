// Which of v4.onchip's two kernels trains an MLP, and on how many SMs. Every job here is inside grid::limit.
#pragma once

#include <memory>

#include "common/train/stage.hpp"

namespace nnladder::v4 {

// Otherwise the grid kernel does.
bool trains_in_cluster(const Job& job);

bool is_graph_faster(const Job& job);

std::unique_ptr<Engine> make_on_chip_mlp(const Job& job);
SideBySide on_chip_mlps(const Job& job, int runs, int most_at_once);

}  // namespace nnladder::v4
