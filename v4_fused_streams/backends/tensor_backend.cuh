// Which tile of tensor_gemm.cuh a GEMM gets.
#pragma once

#include "v4_fused_streams/backends/tensor_tiles.cuh"
#include "v4_fused_streams/conv/band/convolve.cuh"
#include "v4_fused_streams/conv/band/weight_gradient.cuh"
#include "v4_fused_streams/conv/patch/convolutions.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

namespace nnladder::v4 {

template <class Cores>
struct TensorBackend {
  using Tiny = typename TensorTiles<Cores>::Tiny;
  using Small = typename TensorTiles<Cores>::Small;
  using Medium = typename TensorTiles<Cores>::Medium;
  using Large = typename TensorTiles<Cores>::Large;
  using Tall32 = typename TensorTiles<Cores>::Tall32;
  using Tall64 = typename TensorTiles<Cores>::Tall64;
  using Wide64 = typename TensorTiles<Cores>::Wide64;

  cuda::Device device;

  template <class Gemm, class Epilogue>
  void multiply(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    const int sm_count = device.sm_count;
    const auto with = [&]<class Tile>(Tile) {
      launch_tiles<Tile>(work, tensor_gemm_kernel<Tile, Gemm, Epilogue>,
                         TensorBlock<Tile, Gemm, Epilogue>::shared_bytes(gemm.k()), gemm, epilogue, sm_count,
                         context);
    };
    if constexpr (sizeof(typename Cores::Value) == 2) {
      if (device.has_wgmma && try_wgmma(work, gemm, epilogue, context)) return;
      if (try_band(work, gemm, epilogue, context)) return;
    }
    if constexpr (!Gemm::kConvolution) {
      if (suits<Large>(gemm, sm_count)) return with(Large{});
      if (suits<Medium>(gemm, sm_count)) return with(Medium{});
      if constexpr (Gemm::kPass == Pass::kForward) {
        if (try_split_forward(work, gemm, epilogue, context)) return;
        if (2 * tiles_of<Small>(gemm) < sm_count && gemm.k() > Small::kDepth) return with(Tiny{});
      }
      with(Small{});
    } else if constexpr (Gemm::kPass == Pass::kGradient) {
      if (gemm.m() <= 32 || gemm.n() <= 32) return with(Small{});
      gemm.m() <= 64 ? with(Wide64{}) : with(Large{});
    } else {
      if (gemm.n() <= 32) return with(Tall32{});
      gemm.n() <= 64 ? with(Tall64{}) : with(Large{});
    }
  }

  // Where a few blocks would each take long enough over k to pay for a second launch.
  template <class Gemm, class Epilogue>
  bool try_split_forward(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                         const StreamContext& context) const {
    constexpr int kLongSum = 4096;
    const int count = gemm.m() * gemm.n();
    const int wanted = std::min({device.sm_count / tiles_of<Small>(gemm), gemm.k() / kShortestSplit,
                                 static_cast<int>(context.partials_size / count)});
    if (gemm.k() < kLongSum || wanted < 2 || epilogue.moments.parts != nullptr) return false;
    const int split_depth = round_up(ceil_div(gemm.k(), wanted), Small::kDepth);
    const dim3 grid(ceil_div(gemm.m(), Small::kM), ceil_div(gemm.n(), Small::kN),
                    ceil_div(gemm.k(), split_depth));
    cuda::launch(
        work, tensor_gemm_kernel<Small, Gemm, StorePart>,
        context.launch(grid, Small::kThreads, TensorBlock<Small, Gemm, StorePart>::shared_bytes(split_depth)),
        gemm, StorePart{context.partials, gemm.m(), gemm.n()}, TileGrid{0, split_depth});
    finish_parts({"finish_forward", 1.0 * count * sizeof(typename Cores::Value)},
                 {context.partials, static_cast<int>(grid.z), count, count, gemm.n()}, epilogue, context);
    return true;
  }

  template <class Gemm, class Epilogue>
  bool try_band(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    if constexpr (!Gemm::kConvolution) {
      return false;
    } else if constexpr (Gemm::kPass == Pass::kGradient) {
      return band::try_weight_gradient<Cores>(work, gemm, epilogue, context);
    } else {
      return gemm.n() <= 32
                 ? band::try_convolution<typename TensorTiles<Cores>::Band32>(work, gemm, epilogue, context)
                 : band::try_convolution<typename TensorTiles<Cores>::Band64>(work, gemm, epilogue, context);
    }
  }

  template <class Gemm, class Epilogue>
  bool try_wgmma(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                 const StreamContext& context) const {
    const auto as_gemm = [&] {
      if constexpr (Epilogue::kRows == 1) {
        return try_hopper_gemm(work, gemm, epilogue, context);
      } else {
        return epilogue.argmax == nullptr && try_hopper_gemm(work, gemm, epilogue.by_rows(), context);
      }
    };
    if constexpr (!Gemm::kConvolution) {
      return as_gemm();
    } else if constexpr (Gemm::kPass == Pass::kGradient) {
      const bool wastes_half_a_patch = gemm.b.grid.width.value() <= 4;
      return (wastes_half_a_patch && as_gemm()) || patch::try_weight_gradient(work, gemm, epilogue, context);
    } else {
      const bool wastes_half_a_patch = gemm.a.grid.width.value() << gemm.a.window_bits <= 4;
      return (wastes_half_a_patch && as_gemm()) || patch::try_convolution(work, gemm, epilogue, context) ||
             as_gemm();
    }
  }
};

}  // namespace nnladder::v4
