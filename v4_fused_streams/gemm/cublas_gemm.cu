// v4.cublas: beside the ladder. v4.tensor with cuBLAS for the products, as a yardstick for ours.
// Benchmark:  epoch/mlp-wide:2048/v4.cublas
//
// A library cannot run our epilogues or read our implicit operands. So its sums pass through memory to a
// second kernel, and a convolution's patches are written out first.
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
__global__ void epilogue_kernel(const float* sums, int m, int n, Epilogue epilogue) {
  const int row = cuda::thread_index() / (n / 4) * Epilogue::kRows;
  const int column = cuda::thread_index() % (n / 4) * 4;
  if (row >= m) return;
  Quad item[Epilogue::kRows];
#pragma unroll
  for (int r = 0; r < Epilogue::kRows; ++r) item[r] = load<4>(sums + (min(row + r, m - 1) * n + column));
  epilogue.store(row, column, epilogue.fetch(row, column), item);
}

template <class T>
class CublasBackend {
 public:
  explicit CublasBackend(const ProductSetup<T>& setup) {
    const std::size_t rows = setup.job.batch_rows();
    std::size_t patches = 0;
    std::size_t filter = 0;
    std::size_t sums = 0;
    std::size_t longest = 0;
    for (const PackedLayer& layer : setup.layout.layers()) {
      if (layer.depth == 0) continue;
      sums = std::max({sums, rows * layer.in.size(), rows * layer.out.size(), layer.parameter_count()});
      longest = std::max(longest, rows * layer.out.pixels());
      if (layer.kind != LayerKind::kConv) continue;
      patches = std::max({patches, rows * layer.out.pixels() * layer.depth,
                          rows * layer.in.pixels() * layer.kernel * layer.kernel * layer.out.pitch});
      filter = std::max(filter, layer.weight_count());
    }
    cuda::DeviceMemory& memory = setup.memory;
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes_.push_back({Cublas(setup.job.precision), memory.zeros<T>(patches), memory.zeros<T>(filter),
                        memory.zeros<float>(sums)});
    }
    ones_ = memory.zeros<T>(longest);
    cuda::upload(ones_, std::vector<T>(longest, T(1.0F)));
  }

  template <class Product, class Epilogue>
  void multiply(const Work& work, const Product& product, const Epilogue& epilogue, const Lane& lane) const {
    const Scratch& own = lanes_[lane.index];
    const int m = product.m();
    const int n = product.n();
    const Cublas::Operand a{in_memory(product.a, own, lane), Product::kAAlong};
    const Cublas::Operand b{in_memory(product.b, own, lane), Product::kBAlong};
    cuda::enqueue({work}, lane.stream,
                  [&] { own.cublas.multiply(a, b, own.sums, m, n, product.k(), lane.stream); });
    if constexpr (Product::kPass == Pass::kGradient) {
      cuda::enqueue({{"bias_gradient", 1.0 * m * product.k() * sizeof(T)}}, lane.stream, [&] {
        own.cublas.multiply({ones_, true}, a, own.sums + m * n, 1, m, product.k(), lane.stream);
      });
      finish_update(own.sums, 1, epilogue, lane);
    } else {
      cuda::launch({"epilogue", 1.0 * m * n * (sizeof(float) + sizeof(T))}, epilogue_kernel<Epilogue>,
                   cuda::one_thread_each(ceil_div(m, Epilogue::kRows) * (n / 4), lane.stream), own.sums, m, n,
                   epilogue);
    }
  }

 private:
  struct Scratch {
    Cublas cublas;
    T* patches;
    T* filter;
    float* sums;
  };

  template <class Operand>
  static const T* in_memory(const Operand& operand, const Scratch& own, const Lane& lane) {
    if constexpr (std::is_same_v<Operand, Matrix<T>>) {
      return operand.data;
    } else {
      T* matrix = Operand::kOverlaps ? own.patches : own.filter;
      const std::size_t chunks = static_cast<std::size_t>(operand.rows) * operand.columns * sizeof(T) / 16;
      cuda::launch({"write_out", 16.0 * chunks}, write_out_kernel<Operand, T>,
                   cuda::one_thread_each(chunks, lane.stream), operand, matrix);
      return matrix;
    }
  }

  std::vector<Scratch> lanes_;
  T* ones_ = nullptr;
};

}  // namespace

template <class T>
std::unique_ptr<Products<T>> cublas_products(const ProductSetup<T>& setup) {
  return std::make_unique<ProductsOn<T, CublasBackend<T>>>(setup.parameters, CublasBackend<T>(setup));
}

template std::unique_ptr<Products<float>> cublas_products(const ProductSetup<float>&);
template std::unique_ptr<Products<Bf16>> cublas_products(const ProductSetup<Bf16>&);

}  // namespace nnladder::v4
