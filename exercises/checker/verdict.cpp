#include "exercises/checker/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace checker {
namespace {

std::string present_sizes;

// Loose enough for the fast exponential. No NaN passes.
bool agrees(double value, double expected) {
  return std::abs(value - expected) <= 1e-7 + 1e-4 * std::abs(expected);
}

}  // namespace

void now_checking(const Problem& problem) { present_sizes = problem.sizes; }

void reject(const std::string& reason) {
  fmt::print("With {}:\n{}\n", present_sizes, reason);
  static_cast<void>(std::fflush(stdout));
  std::_Exit(1);
}

void check_output(const Problem& problem, const std::vector<float>& output, int stride) {
  const Array& array = problem.arrays.back();
  if (const auto gap = std::ranges::find_if(output, is_unwritten); gap != output.end()) {
    reject(fmt::format(
        "No thread wrote {}. Of the {} elements, {} were left out. Does the grid cover all of {}?",
        element_name(array, gap - output.begin()), output.size(), std::ranges::count_if(output, is_unwritten),
        array.name));
  }
  std::vector<int> wrong;
  int compared = 0;
  for (int i = 0; i < std::ssize(output); i += stride, ++compared) {
    if (!agrees(output[i], problem.expected(problem.arrays, i))) wrong.push_back(i);
  }
  if (wrong.empty()) return;
  const int first = wrong.front();
  const char* hint = "";
  if (std::ranges::all_of(output, [](float value) { return value == 0; }))
    hint = " Every element is 0, so nothing reaches the sums.";
  if (!std::isfinite(output[first]))
    hint = " Look for an overflow, a division by zero, or a variable without a first value.";
  reject(fmt::format("{} is {:.6g}, but should be {:.6g}. Of the {} elements compared, {} are wrong.{}",
                     element_name(array, first), output[first], problem.expected(problem.arrays, first),
                     compared, wrong.size(), hint));
}

}  // namespace checker

void check_launch(cudaError_t status, dim3 grid, dim3 block) {
  if (status == cudaSuccess) return;
  checker::reject(
      fmt::format("A launch of {} x {} x {} blocks of {} x {} x {} threads was refused: {}. No side may be "
                  "0, and a block has 1,024 threads at most.",
                  grid.x, grid.y, grid.z, block.x, block.y, block.z, cudaGetErrorString(status)));
}
