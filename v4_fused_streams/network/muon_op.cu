// Muon's GEMMs are small: alone, a layer's would take a few SMs for a few microseconds, nine times a step.
// So each launch takes the same GEMM of every layer.
#include "v4_fused_streams/network/muon_op.cuh"

#include "v4_fused_streams/backends/tensor_tiles.cuh"
#include "v4_fused_streams/gemm/batched.cuh"
#include "v4_fused_streams/gemm/fp32_gemm.cuh"
#include "v4_fused_streams/layers/muon.cuh"

namespace nnladder::v4 {
namespace {

// A square result is small with a long sum, and the new x is large with a short one.
template <class Cores>
struct TensorBlocks {
  template <class Gemm>
  using Of = TensorBlock<std::conditional_t<Gemm::kPass == Pass::kForward, typename TensorTiles<Cores>::Small,
                                            typename TensorTiles<Cores>::Large>,
                         Gemm, Combine<Fp16>>;
};

struct Fp32Blocks {
  template <class Gemm>
  using Of = Fp32Block<Fp32Tiles::Medium, Gemm, Combine<float>>;
};

template <class T, class Blocks>
class MuonOp final : public Op<T> {
  using Value = MuonValue<T>;
  template <Pass kPass>
  using Batch = BatchedGemms<typename Blocks::template Of<PlainGemm<kPass, Value>>, PlainGemm<kPass, Value>>;

 public:
  MuonOp(const Setup<T>& setup, std::vector<MuonPart> parts) : task_{setup.parameters, nullptr, nullptr} {
    cuda::DeviceMemory& memory = setup.gpu.memory;
    std::ranges::stable_partition(parts, &MuonPart::is_orthogonalized);
    std::vector<MuonPiece> pieces;
    for (const MuonPart& part : parts) {
      const auto first_piece = static_cast<int>(pieces.size());
      for (int first = 0; first < part.size(); first += MuonPiece::kValues)
        pieces.push_back({part, first, first_piece});
      if (part.is_orthogonalized) matrix_pieces_ = static_cast<int>(pieces.size());
    }
    all_pieces_ = static_cast<int>(pieces.size());
    task_.pieces = cuda::uploaded(pieces, memory);
    task_.squares = memory.zeros<Pair>(pieces.size());
    std::erase_if(parts, [](const MuonPart& part) { return !part.is_orthogonalized; });
    if (!parts.empty()) plan_rounds(parts, memory);
  }

  void forward(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const override {}

  void end_step(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const auto moves = [&](const char* name, double bytes) {
      return Work{name, bytes * task_.all.master.count};
    };
    cuda::launch(moves("muon_direction", 5 * sizeof(float)), muon_direction_kernel<T>,
                 context.launch(all_pieces_, kChannelThreads), task_, batch.settings);
    if (rounds_.empty()) return;
    const cuda::Launch matrices = context.launch(matrix_pieces_, kChannelThreads);
    cuda::launch(moves("muon_normalize", sizeof(float) + sizeof(Value)), muon_normalize_kernel<T>, matrices,
                 task_, x_[0]);
    for (const Round& round : rounds_) {
      round.gram.launch(context);
      round.polynomial.launch(context);
      round.next.launch(context);
    }
    cuda::launch(moves("muon_step", 2 * sizeof(float) + sizeof(Value) + sizeof(T)), muon_step_kernel<T>,
                 matrices, task_, x_[rounds_.size() % 2], batch.settings);
  }

 private:
  struct Round {
    Batch<Pass::kForward> gram;
    Batch<Pass::kForward> polynomial;
    Batch<Pass::kBackward> next;
  };

  void plan_rounds(const std::vector<MuonPart>& matrices, cuda::DeviceMemory& memory) {
    for (Value*& x : x_) x = memory.zeros<Value>(task_.all.master.count);
    std::vector<Value*> squares;  // each matrix's Gram matrix, and then its polynomial
    for (const MuonPart& part : matrices) {
      const std::size_t m = std::min(part.rows, part.columns);
      squares.push_back(memory.zeros<Value>(2 * m * m));
    }
    for (int round = 0; round < NewtonSchulz::kRounds; ++round) {
      std::vector<typename Batch<Pass::kForward>::Problem> grams;
      std::vector<typename Batch<Pass::kForward>::Problem> polynomials;
      std::vector<typename Batch<Pass::kBackward>::Problem> nexts;
      for (std::size_t i = 0; i < matrices.size(); ++i) {
        const auto [m, n] = std::minmax(matrices[i].rows, matrices[i].columns);
        Value* own_polynomial = squares[i] + m * m;
        const Matrix<Value> x{x_[round % 2] + matrices[i].offset, m, n};
        const Matrix<Value> gram{squares[i], m, m};
        const Matrix<Value> polynomial{own_polynomial, m, m};
        grams.push_back({{x, x}, {squares[i], nullptr, m, 1, 0, true}});
        polynomials.push_back(
            {{gram, gram},
             {own_polynomial, gram.data, m, NewtonSchulz::kQuintic, NewtonSchulz::kCubic, true}});
        nexts.push_back(
            {{polynomial, x}, {x_[1 - round % 2] + matrices[i].offset, x.data, n, 1, NewtonSchulz::kLinear}});
      }
      rounds_.push_back({{"muon_gram", grams, memory},
                         {"muon_polynomial", polynomials, memory},
                         {"muon_next", nexts, memory}});
    }
  }

  MuonTask<T> task_;
  int all_pieces_ = 0;
  int matrix_pieces_ = 0;
  Value* x_[2] = {};  // a round reads one and writes the other
  std::vector<Round> rounds_;
};

}  // namespace

template <class T>
std::unique_ptr<Op<T>> muon_op(const Setup<T>& setup, const Recipe& recipe) {
  const std::vector<MuonPart> parts = muon_parts(setup.layout, recipe);
  if constexpr (std::is_same_v<T, float>) {
    return std::make_unique<MuonOp<T, Fp32Blocks>>(setup, parts);
  } else {
    if constexpr (kIsFp16<T>) {
      if (!setup.gpu.device.has_ampere())
        return std::make_unique<MuonOp<T, TensorBlocks<cuda::Turing>>>(setup, parts);
    }
    return std::make_unique<MuonOp<T, TensorBlocks<cuda::Ampere<Fp16>>>>(setup, parts);
  }
}

template std::unique_ptr<Op<float>> muon_op(const Setup<float>&, const Recipe&);
template std::unique_ptr<Op<Bf16>> muon_op(const Setup<Bf16>&, const Recipe&);
template std::unique_ptr<Op<Fp16>> muon_op(const Setup<Fp16>&, const Recipe&);

}  // namespace nnladder::v4
