// The ideas apply to large dense GEMMs. So that little has to be compiled, all others keep v4.tensor's
// kernels.
#include "bench/ablations/ablations.hpp"
#include "bench/ablations/wgmma_gemm.cuh"
#include "v4_fused_streams/backends/tensor_backend.cuh"
#include "v4_fused_streams/engines/streams_engine.cuh"

namespace nnladder::bench {
namespace {

using v4::Bf16;
using v4::FusedLayer;
using v4::StreamContext;

struct WithoutAsyncCopies : cuda::Ampere<Bf16> {
  using Copy = cuda::RegisterCopy;
};

// Both have the tile that v4.tensor takes on Ampere. Registers have room for one K-tile on its way.
using ThroughRegisters = v4::TensorTile<WithoutAsyncCopies, 128, 128, 64, 2, 2, 4, 1>;
using Asynchronous = v4::TensorTiles<cuda::Ampere<Bf16>>::Large;

template <class Tile>
struct OneKernel {
  template <class Gemm, class Epilogue>
  void multiply(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    if constexpr (Gemm::kConvolution) {
      throw std::logic_error("the ablations are for dense layers");
    } else if constexpr (std::is_same_v<Tile, WgmmaTile>) {
      const dim3 grid(ceil_div(gemm.m(), Tile::kM), ceil_div(gemm.n(), Tile::kN));
      cuda::launch(work, wgmma_gemm_kernel<Gemm, Epilogue>,
                   context.launch(grid, Tile::kThreads, Tile::kSharedBytes), gemm, epilogue);
    } else {
      v4::launch_tiles<Tile>(work, v4::tensor_gemm_kernel<Tile, Gemm, Epilogue>,
                             v4::TensorBlock<Tile, Gemm, Epilogue>::shared_bytes(gemm.k()), gemm, epilogue,
                             context.gpu->device.sm_count, context);
    }
  }
};

template <class Tile>
class LargeLayersOn final : public v4::Gemms<Bf16> {
 public:
  explicit LargeLayersOn(const v4::Setup<Bf16>& setup)
      : large_(v4::gemms_on(setup, OneKernel<Tile>{})), others_(v4::bf16_gemms(setup)) {}

  void forward(const FusedLayer<Bf16>& fused, const Bf16* input, int rows,
               const StreamContext& context) const override {
    gemms_for(fused).forward(fused, input, rows, context);
  }
  void backward(const FusedLayer<Bf16>& fused, const FusedLayer<Bf16>& previous, int rows,
                const StreamContext& context) const override {
    gemms_for(fused).backward(fused, previous, rows, context);
  }
  void update(const FusedLayer<Bf16>& fused, const Bf16* input, int rows, const v4::StepSettings* settings,
              const StreamContext& context) const override {
    gemms_for(fused).update(fused, input, rows, settings, context);
  }

 private:
  const v4::Gemms<Bf16>& gemms_for(const FusedLayer<Bf16>& fused) const {
    constexpr int kLargeSide = 1024;
    const PackedLayer& layer = fused.layer;
    return layer.kind == LayerKind::kDense && std::min(layer.depth, layer.out.pitch) >= kLargeSide ? *large_
                                                                                                   : *others_;
  }

  std::unique_ptr<v4::Gemms<Bf16>> large_;
  std::unique_ptr<v4::Gemms<Bf16>> others_;
};

template <class Tile>
Stage variant(const char* name) {
  const v4::MakeGemms<Bf16> gemms = [](const v4::Setup<Bf16>& setup) -> std::unique_ptr<v4::Gemms<Bf16>> {
    return std::make_unique<LargeLayersOn<Tile>>(setup);
  };
  const auto obstacle = [](Precision precision, int device) {
    std::string reason = cuda::gpu_obstacle(precision, device);
    const bool lacks_wgmma =
        reason.empty() && std::is_same_v<Tile, WgmmaTile> && !cuda::open_device(device).has_wgmma;
    return lacks_wgmma ? "wgmma needs Hopper" : reason;
  };
  return {.name = name,
          .idea = "",
          .precisions = {Precision::kBf16},
          .make =
              [gemms](const Job& job) {
                return std::make_unique<v4::StreamsEngine<Bf16>>(job, v4::Kernels<Bf16>{gemms});
              },
          .obstacle = obstacle};
}

}  // namespace

Stages tensor_ablations() {
  return {variant<ThroughRegisters>("mma.sync"), variant<Asynchronous>("cp.async"),
          variant<WgmmaTile>("wgmma")};
}

}  // namespace nnladder::bench
