#include "exercises/checker/lessons.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "exercises/checker/verdict.hpp"

namespace checker {
namespace {

bool is_global_load(const Site& site) { return site.is_global() && !site.writes; }
bool is_shared_load(const Site& site) { return !site.is_global() && !site.writes; }
const char* verb(const Site& site) { return site.writes ? "writes" : "reads"; }

template <class Wanted>
double values_moved(const Counts& counts, Wanted wanted) {
  double values = 0;
  for (const auto& [address, site] : counts.sites) values += wanted(site) ? site.values : 0;
  return values;
}

double multiply_adds(const Problem& problem) {
  return 1.0 * problem.gemm.m * problem.gemm.n * problem.gemm.k;
}

std::string coalesced(const Problem& /*problem*/, const Counts& counts) {
  for (const auto& [address, site] : counts.sites) {
    if (!site.is_global() || site.passes <= site.fewest_passes) continue;
    reject(
        fmt::format("The result is right, but not coalesced. Where {} {} {}, a warp touches {:.3g} sectors "
                    "of 32 bytes per request, and {:.3g} would do. Lanes with neighbouring threadIdx.x "
                    "should use neighbouring addresses.",
                    line_of(address), verb(site), site.array, site.passes / site.requests,
                    site.fewest_passes / site.requests));
  }
  return "Every access to global memory is coalesced.";
}

std::string free_of_conflicts(const Problem& /*problem*/, const Counts& counts) {
  for (const auto& [address, site] : counts.sites) {
    if (site.is_global() || site.passes <= site.fewest_passes) continue;
    reject(fmt::format(
        "The result is right, but there is a bank conflict. Where {} {} shared memory, a warp takes {:.3g} "
        "wavefronts per request, and {:.3g} would do. Its lanes want different words of one bank, which "
        "serves them in turn.",
        line_of(address), verb(site), site.passes / site.requests, site.fewest_passes / site.requests));
  }
  return "No access to shared memory has a bank conflict.";
}

std::string reuses_tiles(const Problem& problem, const Counts& counts) {
  constexpr double kMost = 0.15;  // tiles of 16 x 16 need 0.125
  const double each = values_moved(counts, is_global_load) / multiply_adds(problem);
  const std::string found = fmt::format("{:.3g} values are read from global memory per multiply-add.", each);
  if (each <= kMost) return found;
  reject(fmt::format(
      "The result is right, but {} The aim is {} at most: a block should read each value once, and share it.",
      found, kMost));
}

std::string reuses_registers(const Problem& problem, const Counts& counts) {
  constexpr double kMost = 0.5;
  const double each = values_moved(counts, is_shared_load) / multiply_adds(problem);
  const std::string found = fmt::format("{:.3g} values are read from shared memory per multiply-add.", each);
  if (each <= kMost) return found;
  reject(
      fmt::format("The result is right, but {} The aim is {} at most: read each into a local variable, and "
                  "use it four times.",
                  found, kMost));
}

std::string loads_vectors(const Problem& /*problem*/, const Counts& counts) {
  for (const auto& [address, site] : counts.sites) {
    if (!is_global_load(site) || site.bytes == 16) continue;
    reject(fmt::format(
        "The result is right, but {} reads {} only {} bytes at a time. Copying a whole float4 reads 16.",
        line_of(address), site.array, site.bytes));
  }
  return "Every load from global memory brings 16 bytes.";
}

std::string hides_loads(const Problem& /*problem*/, const Counts& counts) {
  const double share = counts.loads_hidden / values_moved(counts, is_global_load);
  const std::string found =
      fmt::format("{:.0f}% of the loads from global memory have arithmetic to hide behind.", 100 * share);
  if (share >= 0.6) return found;
  reject(
      fmt::format("The result is right, but {} All but the first K-tile's should. Multiply between a load "
                  "and the store of its value to shared memory.",
                  found));
}

std::string shares_the_row(const Problem& problem, const Counts& counts) {
  const double each = values_moved(counts, is_global_load) / problem.arrays.front().values.size();
  const std::string found = fmt::format("{:.3g} values are read from global memory per element.", each);
  if (each <= 3) return found;
  reject(fmt::format(
      "The result is right, but {} Three are enough, if each lane reads only its share of the row.", found));
}

std::string fused(const Problem& problem, const Counts& counts) {
  const Array& output = problem.arrays.back();
  const double trips = values_moved(counts, [&](const Site& site) { return site.array == output.name; }) /
                       output.values.size();
  if (counts.launches == 1 && trips == 1) return "One launch writes each element once.";
  reject(
      fmt::format("The result is right, but not fused. Launches: {}. Trips of each element of {} to or from "
                  "global memory: {:.3g}. Both should be 1.",
                  counts.launches, output.name, trips));
}

// `unit` divides every n and k.
Lesson of_gemms(Problem (*make)(int, int, int), int unit, std::vector<Goal> goals) {
  return {
      {make(64, 128, 96), make(67, 19 * unit, 37 * unit), make(5, 69 * unit, 3 * unit), make(1, unit, unit)},
      [make](int side) { return make(side, side, side); },
      std::move(goals)};
}

}  // namespace

Lesson lesson(int number) {
  switch (number) {
    case 1:
      return of_gemms(gemm_problem, 1, {coalesced});
    case 2:
      return of_gemms(gemm_problem, 1, {reuses_tiles, coalesced});
    case 3:
      return of_gemms(linear_problem, 1, {reuses_tiles, coalesced, free_of_conflicts});
    case 4:
      return {{transpose_problem(64, 96), transpose_problem(37, 70), transpose_problem(70, 1)},
              [](int side) { return transpose_problem(2 * side, 2 * side); },
              {coalesced, free_of_conflicts}};
    case 5:
      return of_gemms(gemm_problem, 1, {reuses_tiles, reuses_registers});
    case 6:
      return of_gemms(gemm_problem, 4, {reuses_tiles, reuses_registers, loads_vectors});
    case 7:
      return of_gemms(gemm_problem, 4, {reuses_tiles, reuses_registers, hides_loads});
    case 8:
      return {{softmax_problem(16, 128), softmax_problem(13, 10), softmax_problem(3, 70),
               softmax_problem(9, 40, 400)},
              [](int side) { return softmax_problem(8 * side, side / 2); },
              {shares_the_row, coalesced}};
    case 9:
      return {{convolution_problem({2, 4, 8, 32}, 32), convolution_problem({3, 7, 5, 3}, 35),
               convolution_problem({1, 1, 1, 1}, 1)},
              [](int side) { return convolution_problem({side / 32, 32, 32, 64}, 64); },
              {reuses_tiles}};
    case 10:
      return of_gemms(dense_problem, 1, {reuses_tiles, fused});
    default:
      throw std::invalid_argument(fmt::format("there is no exercise {}", number));
  }
}

}  // namespace checker
