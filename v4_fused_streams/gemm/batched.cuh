// Many small GEMMs of different shapes in one launch. Each block finds its own in a table.
#pragma once

#include <vector>

#include "v4_fused_streams/gemm/split_k.cuh"

namespace nnladder::v4 {

// The epilogue result = of_product * accumulators + of_addend * addend.
template <class T>
struct Combine {
  static constexpr int kRows = 1;
  using Fetched = Pack<T, 4>;

  T* result;
  const T* addend;  // may be null
  int columns;
  float of_product;
  float of_addend;
  bool is_symmetric = false;  // so the tiles above the diagonal are computed, and stored twice

  __device__ Fetched fetch(int row, int column) const {
    return addend != nullptr ? load<4>(addend + (row * columns + column)) : Quad{}.as<T>();
  }
  __device__ void store(int row, int column, const Fetched& fetched, const Quad (&accumulators)[1]) const {
    Quad sum = fetched.template as<float>();
#pragma unroll
    for (int j = 0; j < 4; ++j) sum[j] = of_product * accumulators[0][j] + of_addend * sum[j];
    const Pack<T, 4> values = sum.as<T>();
    cuda::store(result + (row * columns + column), values);
    if (is_symmetric) unrolled<4>([&](int j) { result[(column + j) * columns + row] = values[j]; });
  }
};

// A Block has run(gemm, epilogue, place), and its tile as Shape.
template <class Block, class Gemm>
class BatchedGemms {
 public:
  using T = typename Gemm::Value;

  struct Problem {
    Gemm gemm;
    Combine<T> epilogue;
    BlockPlace place{};
  };

  BatchedGemms(const char* name, const std::vector<Problem>& problems, cuda::DeviceMemory& memory)
      : work_{name, 0} {
    std::vector<Problem> table;
    for (const auto& [gemm, epilogue, unused] : problems) {
      for (int row = 0; row < gemm.m(); row += Shape::kM) {
        for (int column = epilogue.is_symmetric ? row : 0; column < gemm.n(); column += Shape::kN) {
          table.push_back({gemm, epilogue, {row, column, 0, gemm.k()}});
          if (column == row) table.back().epilogue.is_symmetric = false;
        }
      }
      shared_bytes_ = std::max(shared_bytes_, Block::shared_bytes(gemm.k()));
      work_.bytes += sizeof(T) * (1.0 * (gemm.m() + gemm.n()) * gemm.k() + 1.0 * gemm.m() * gemm.n());
      work_.flops += 2.0 * gemm.m() * gemm.n() * gemm.k();
    }
    // The longest sums start first.
    std::ranges::stable_sort(table, std::greater{},
                             [](const Problem& problem) { return problem.place.depth; });
    blocks_ = static_cast<int>(table.size());
    table_ = cuda::uploaded(table, memory);
  }

  void launch(const StreamContext& context) const;

 private:
  using Shape = typename Block::Shape;

  Work work_;
  std::size_t shared_bytes_ = 0;
  int blocks_;
  const Problem* table_;
};

template <class Block, class Problem>
__global__ void __launch_bounds__(Block::Shape::kThreads, 2)
    batched_gemm_kernel([[maybe_unused]] const Problem* table) {
  if constexpr (Block::kCompiled) {
    const Problem own = table[blockIdx.x];
    Block::run(own.gemm, own.epilogue, own.place);
  }
}

template <class Block, class Gemm>
void BatchedGemms<Block, Gemm>::launch(const StreamContext& context) const {
  cuda::launch(work_, batched_gemm_kernel<Block, Problem>,
               context.launch(blocks_, Shape::kThreads, shared_bytes_), table_);
}

}  // namespace nnladder::v4
