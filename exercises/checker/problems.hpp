// What an answer is asked to compute: seeded inputs, the call, and each output's value in FP64.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "exercises/exercise.cuh"

namespace checker {

struct Array {
  std::string name;
  std::vector<int> shape;
  std::vector<float> values;
};

// The GEMM that does as much arithmetic. All zero if the problem only moves data.
struct GemmShape {
  int m = 0;
  int n = 0;
  int k = 0;
};

struct Problem {
  std::string sizes;
  std::vector<Array> arrays;  // the inputs, and last the output, which is marked as unwritten
  std::function<void(const std::vector<float*>& arrays)> call;
  std::function<double(const std::vector<Array>& arrays, int index)> expected;
  GemmShape gemm;
};

Problem gemm_problem(int m, int n, int k);
Problem linear_problem(int m, int n, int k);
Problem dense_problem(int m, int n, int k);
Problem transpose_problem(int rows, int columns);
Problem softmax_problem(int rows, int columns, float spread = 4);
Problem convolution_problem(Pictures shape, int filters);

bool is_unwritten(float value);

// Such as "c[3][17]".
std::string element_name(const Array& array, std::size_t index);

}  // namespace checker
