#include "exercises/checker/problems.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "common/random.hpp"
#include "exercises/checker/verdict.hpp"

// An answer defines one of these. They are weak, so the others are null.
[[gnu::weak]] void gemm(const float* a, const float* b, float* c, int m, int n, int k);
[[gnu::weak]] void linear(const float* x, const float* w, float* y, int m, int n, int k);
[[gnu::weak]] void dense(const float* x, const float* w, const float* bias, float* y, int m, int n, int k);
[[gnu::weak]] void transpose(const float* in, float* out, int rows, int columns);
[[gnu::weak]] void softmax(const float* in, float* out, int rows, int columns);
[[gnu::weak]] void convolve(const float* x, const float* w, float* y, Pictures shape, int filters);

namespace checker {
namespace {

using Pointers = const std::vector<float*>&;
using Arrays = const std::vector<Array>&;

constexpr std::uint32_t kUnwritten = 0x7fc0dead;  // a NaN that arithmetic on numbers never makes

template <class Function>
Function& defined(Function* function, const char* name) {
  if (function == nullptr)
    reject(fmt::format("There is no function `{}` with the parameters that were handed out.", name));
  return *function;
}

Array output(const char* name, const std::vector<int>& shape) {
  const int count = std::reduce(shape.begin(), shape.end(), 1, std::multiplies());
  return {name, shape, std::vector(count, std::bit_cast<float>(kUnwritten))};
}

// Eighths of `spread`, so that FP32 adds their products exactly in any order.
Array input(const char* name, const std::vector<int>& shape, float spread = 1) {
  Array array = output(name, shape);
  nnladder::Random random(name[0], array.values.size());
  for (float& value : array.values) value = spread * random.between(-8, 8) / 8;
  return array;
}

double dot(const float* a, const float* b, int count, int b_stride = 1) {
  double sum = 0;
  for (int l = 0; l < count; ++l) sum += static_cast<double>(a[l]) * b[l * b_stride];
  return sum;
}

std::string sizes(int m, int n, int k) { return fmt::format("m = {}, n = {}, k = {}", m, n, k); }
std::string sizes(int rows, int columns) { return fmt::format("rows = {}, columns = {}", rows, columns); }

}  // namespace

Problem gemm_problem(int m, int n, int k) {
  return {sizes(m, n, k),
          {input("a", {m, k}), input("b", {k, n}), output("c", {m, n})},
          [=](Pointers p) { defined(gemm, "gemm")(p[0], p[1], p[2], m, n, k); },
          [=](Arrays a, int i) { return dot(&a[0].values[i / n * k], &a[1].values[i % n], k, n); },
          {m, n, k}};
}

Problem linear_problem(int m, int n, int k) {
  return {sizes(m, n, k),
          {input("x", {m, k}), input("w", {n, k}), output("y", {m, n})},
          [=](Pointers p) { defined(linear, "linear")(p[0], p[1], p[2], m, n, k); },
          [=](Arrays a, int i) { return dot(&a[0].values[i / n * k], &a[1].values[i % n * k], k); },
          {m, n, k}};
}

Problem dense_problem(int m, int n, int k) {
  Problem problem = linear_problem(m, n, k);
  problem.arrays.insert(problem.arrays.begin() + 2, input("bias", {n}));
  problem.call = [=](Pointers p) { defined(dense, "dense")(p[0], p[1], p[2], p[3], m, n, k); };
  problem.expected = [n, sum = problem.expected](Arrays a, int i) {
    return std::max(0.0, sum(a, i) + a[2].values[i % n]);
  };
  return problem;
}

Problem transpose_problem(int rows, int columns) {
  return {sizes(rows, columns),
          {input("in", {rows, columns}), output("out", {columns, rows})},
          [=](Pointers p) { defined(transpose, "transpose")(p[0], p[1], rows, columns); },
          [=](Arrays a, int i) { return a[0].values[i % rows * columns + i / rows]; },
          {}};
}

Problem softmax_problem(int rows, int columns, float spread) {
  const auto expected = [=](Arrays a, int i) {
    double sum = 0;
    for (int j = 0; j < columns; ++j)
      sum += std::exp(double{a[0].values[i / columns * columns + j]} - a[0].values[i]);
    return 1 / sum;
  };
  return {fmt::format("{}, inputs from -{} to {}", sizes(rows, columns), spread, spread),
          {input("in", {rows, columns}, spread), output("out", {rows, columns})},
          [=](Pointers p) { defined(softmax, "softmax")(p[0], p[1], rows, columns); },
          expected,
          {}};
}

Problem convolution_problem(Pictures shape, int filters) {
  const int height = shape.height;
  const int width = shape.width;
  const int channels = shape.channels;
  const auto expected = [=](Arrays a, int i) {
    const int pixel = i / filters;
    double sum = 0;
    for (int r = -1; r <= 1; ++r) {
      for (int s = -1; s <= 1; ++s) {
        const int row = pixel / width % height + r;
        const int column = pixel % width + s;
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        sum += dot(&a[0].values[(pixel + r * width + s) * channels],
                   &a[1].values[(i % filters * 9 + r * 3 + s + 4) * channels], channels);
      }
    }
    return sum;
  };
  return {fmt::format("images = {}, height = {}, width = {}, channels = {}, filters = {}", shape.images,
                      height, width, channels, filters),
          {input("x", {shape.images, height, width, channels}), input("w", {filters, 3, 3, channels}),
           output("y", {shape.images, height, width, filters})},
          [=](Pointers p) { defined(convolve, "convolve")(p[0], p[1], p[2], shape, filters); },
          expected,
          {shape.images * height * width, filters, 9 * channels}};
}

bool is_unwritten(float value) { return std::bit_cast<std::uint32_t>(value) == kUnwritten; }

std::string element_name(const Array& array, std::size_t index) {
  std::string indices;
  for (auto side = array.shape.rbegin(); side != array.shape.rend(); index /= *side++) {
    indices.insert(0, fmt::format("[{}]", index % *side));
  }
  return array.name + indices;
}

}  // namespace checker
