// v4.cublas: beside the ladder. v4.tensor with cuBLASLt for the GEMMs, as a yardstick for ours.
// Benchmark:  epoch/mlp-wide:2048/v4.cublas
//
// In 16 bits the library adds the biases, applies ReLU and writes our type. It cannot pool or update, and on
// an H200 its epilogues for the gradients of ReLU and of the biases were no faster than a second kernel. So
// all those get one. It cannot read our implicit operands either, and an im2col matrix is written out first.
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
template <class Sum, class Epilogue>
__global__ void epilogue_kernel(const Sum* accumulators, int m, int n, Epilogue epilogue) {
  const int row = cuda::thread_index() / (n / 4) * Epilogue::kRows;
  const int column = cuda::thread_index() % (n / 4) * 4;
  if (row >= m) return;
  Quad item[Epilogue::kRows];
#pragma unroll
  for (int r = 0; r < Epilogue::kRows; ++r)
    item[r] = load<4>(accumulators + (min(row + r, m - 1) * n + column)).template as<float>();
  epilogue.store(row, column, epilogue.fetch(row, column), item);
}

template <class T>
class CublasBackend {
 public:
  explicit CublasBackend(const Setup<T>& setup) : parameters_(setup.parameters) {
    cuda::DeviceMemory& memory = setup.gpu.memory;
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
    for (int stream = 0; stream < (setup.trains ? kStreams : 1); ++stream) {
      streams_.push_back({Cublas(setup.precision, memory.uninitialized<std::byte>(Cublas::kWorkspaceBytes)),
                          memory.zeros<T>(columns), memory.zeros<T>(filter),
                          memory.zeros<float>(accumulators)});
    }
    ones_ = memory.zeros<T>(longest);
    cuda::upload(ones_, std::vector<T>(longest, T(1.0F)));
  }

  template <class Gemm, class Epilogue>
  void multiply(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    const Scratch& own = streams_[context.index];
    const Cublas::Operand a{in_memory(gemm.a, own, context), Gemm::kAAlong};
    const Cublas::Operand b{in_memory(gemm.b, own, context), Gemm::kBAlong};
    const Cublas::Result sums{own.accumulators, true};
    compute(Call{work, {a, b, sums, gemm.m(), gemm.n(), gemm.k()}, own.cublas, context}, epilogue);
  }

 private:
  // The GEMM with FP32 results, and no epilogue.
  struct Call {
    Work work;
    Cublas::Problem problem;
    const Cublas& cublas;
    const StreamContext& context;

    void run() const {
      cuda::enqueue({work}, context.stream, [&] { cublas.multiply(problem, context.stream); });
    }

    template <class Sum, class Epilogue>
    void run_through_memory(const Epilogue& epilogue) {
      problem.result.is_fp32 = std::is_same_v<Sum, float>;
      run();
      const int m = problem.m;
      const int n = problem.n;
      cuda::launch({"epilogue", 1.0 * m * n * (sizeof(Sum) + sizeof(T))}, epilogue_kernel<Sum, Epilogue>,
                   cuda::one_thread_each(ceil_div(m, Epilogue::kRows) * (n / 4), context.stream),
                   static_cast<const Sum*>(problem.result.c), m, n, epilogue);
    }
  };

  // The library takes the biases in the type of its result, so they are rounded too. Its ReLU must let a NaN
  // reach the loss, which it does not promise, and has been seen to do only in 16 bits.
  template <int kRows>
  void compute(Call call, const Activate<T, kRows>& ours) const {
    if (sizeof(T) != 2 || ours.argmax != nullptr || !is_relu_or_linear(ours.activation)) {
      call.template run_through_memory<float>(ours);
    } else {
      const T* biases = parameters_.operands + (ours.biases - parameters_.master.parameters);
      call.problem.result = Cublas::Result{ours.output, false, biases, ours.activation == Activation::kRelu};
      call.run();
    }
    if (ours.moments.parts != nullptr)
      measure(ours.output, ours.argmax != nullptr ? ours.rows / 4 : ours.rows, ours.pitch, ours.moments,
              call.context);
  }

  // A factor of 0 or 1 gives the same whether it comes before the rounding or after.
  void compute(Call call, const PassBack<T>& ours) const {
    is_relu_or_linear(ours.activation) && ours.gain == 1 ? call.template run_through_memory<T>(ours)
                                                         : call.template run_through_memory<float>(ours);
  }

  void compute(Call call, const Update<T>& ours) const {
    call.run();
    const Cublas::Problem p = call.problem;
    auto* gradients = static_cast<float*>(p.result.c);
    call.work = Work{"bias_gradient", 1.0 * p.m * p.k * sizeof(T)};
    call.problem = Cublas::Problem{{ones_, true}, p.a, {gradients + p.m * p.n, true}, 1, p.m, p.k};
    call.run();
    finish_update(gradients, 1, ours, call.context);
  }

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

  Parameters<T> parameters_;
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
