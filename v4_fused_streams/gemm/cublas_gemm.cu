// v4.cublas: beside the ladder. v4.tensor with cuBLAS for the GEMMs, as a yardstick for ours.
// Benchmark:  epoch/mlp-wide:2048/v4.cublas
//
// A library cannot run our epilogues or read our implicit operands. So its results pass through memory to a
// second kernel, and a convolution's im2col matrix is written out first.
#include "v4_fused_streams/gemm/cublas.hpp"
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"

namespace nnladder::v4 {
namespace {

// A thread owns one 16-byte chunk of the matrix.
template <class Operand, class T>
__global__ void write_out_kernel(Operand operand, T* matrix) {
  constexpr int kChunk = 16 / sizeof(T);
  const std::size_t i = (static_cast<std::size_t>(blockIdx.x) * blockDim.x + threadIdx.x) * kChunk;
  const auto row = static_cast<int>(i / operand.columns);
  if (row >= operand.rows) return;
  const T* from = operand.find(operand.row(row), operand.column(static_cast<int>(i % operand.columns)));
  store(matrix + i, from != nullptr ? load<kChunk>(from) : Pack<T, kChunk>{});
}

// A thread owns one item of the epilogue.
template <class Epilogue>
__global__ void epilogue_kernel(const float* accumulators, int m, int n, Epilogue epilogue) {
  const int row = cuda::thread_index() / (n / 4) * Epilogue::kRows;
  const int column = cuda::thread_index() % (n / 4) * 4;
  if (row >= m) return;
  Quad item[Epilogue::kRows];
#pragma unroll
  for (int r = 0; r < Epilogue::kRows; ++r)
    item[r] = load<4>(accumulators + (min(row + r, m - 1) * n + column));
  epilogue.store(row, column, epilogue.fetch(row, column), item);
}

template <class T>
class CublasBackend {
 public:
  explicit CublasBackend(const Setup<T>& setup) {
    const std::size_t rows = setup.rows;
    std::size_t columns = 0;
    std::size_t filter = 0;
    std::size_t accumulators = 0;
    std::size_t longest = 0;
    for (const PackedLayer& layer : setup.layout.layers()) {
      if (layer.depth == 0) continue;
      accumulators =
          std::max({accumulators, rows * layer.in.size(), rows * layer.out.size(), layer.parameter_count()});
      longest = std::max(longest, rows * layer.out.pixels());
      if (layer.kind != LayerKind::kConv) continue;
      columns = std::max({columns, rows * layer.out.pixels() * layer.depth,
                          rows * layer.in.pixels() * layer.kernel * layer.kernel * layer.out.pitch});
      filter = std::max(filter, layer.weight_count());
    }
    cuda::DeviceMemory& memory = setup.gpu.memory;
    for (int stream = 0; stream < (setup.trains ? kStreams : 1); ++stream) {
      streams_.push_back({Cublas(setup.precision), memory.zeros<T>(columns), memory.zeros<T>(filter),
                          memory.zeros<float>(accumulators)});
    }
    ones_ = memory.zeros<T>(longest);
    cuda::upload(ones_, std::vector<T>(longest, T(1.0F)));
  }

  template <class Gemm, class Epilogue>
  void multiply(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    const Scratch& own = streams_[context.index];
    const int m = gemm.m();
    const int n = gemm.n();
    const Cublas::Operand a{in_memory(gemm.a, own, context), Gemm::kAAlong};
    const Cublas::Operand b{in_memory(gemm.b, own, context), Gemm::kBAlong};
    cuda::enqueue({work}, context.stream,
                  [&] { own.cublas.multiply(a, b, own.accumulators, m, n, gemm.k(), context.stream); });
    if constexpr (Gemm::kPass == Pass::kGradient) {
      cuda::enqueue({{"bias_gradient", 1.0 * m * gemm.k() * sizeof(T)}}, context.stream, [&] {
        own.cublas.multiply({ones_, true}, a, own.accumulators + m * n, 1, m, gemm.k(), context.stream);
      });
      finish_update(own.accumulators, 1, epilogue, context);
    } else {
      cuda::launch({"epilogue", 1.0 * m * n * (sizeof(float) + sizeof(T))}, epilogue_kernel<Epilogue>,
                   cuda::one_thread_each(ceil_div(m, Epilogue::kRows) * (n / 4), context.stream),
                   own.accumulators, m, n, epilogue);
    }
  }

 private:
  struct Scratch {
    Cublas cublas;
    T* columns;
    T* filter;
    float* accumulators;
  };

  template <class Operand>
  static const T* in_memory(const Operand& operand, const Scratch& own, const StreamContext& context) {
    if constexpr (std::is_same_v<Operand, Matrix<T>>) {
      return operand.data;
    } else {
      T* matrix = Operand::kOverlaps ? own.columns : own.filter;
      const std::size_t chunks = static_cast<std::size_t>(operand.rows) * operand.columns * sizeof(T) / 16;
      cuda::launch({"write_out", 16.0 * chunks}, write_out_kernel<Operand, T>,
                   cuda::one_thread_each(chunks, context.stream), operand, matrix);
      return matrix;
    }
  }

  std::vector<Scratch> streams_;
  T* ones_ = nullptr;
};

}  // namespace

template <class T>
std::unique_ptr<Gemms<T>> cublas_gemms(const Setup<T>& setup) {
  return gemms_on(setup, CublasBackend<T>(setup));
}

template std::unique_ptr<Gemms<float>> cublas_gemms(const Setup<float>&);
template std::unique_ptr<Gemms<Bf16>> cublas_gemms(const Setup<Bf16>&);
template std::unique_ptr<Gemms<Fp16>> cublas_gemms(const Setup<Fp16>&);

}  // namespace nnladder::v4
