// Which tile of fp32_gemm.cuh a GEMM gets.
#include "v4_fused_streams/gemm/fp32_gemm.cuh"

#include "v4_fused_streams/gemm/gemms.cuh"

namespace nnladder::v4 {
namespace {

template <class Tile, class Gemm, class Epilogue>
__global__ void __launch_bounds__(Tile::kThreads, 2)
    fp32_gemm_kernel(const __grid_constant__ Gemm gemm, const __grid_constant__ Epilogue epilogue,
                     TileGrid grid) {
  Fp32Block<Tile, Gemm, Epilogue>::run(gemm, epilogue, grid.own_place<Tile>(gemm.k()));
}

struct Fp32Backend : Fp32Tiles {
  int sm_count;

  template <class Gemm, class Epilogue>
  void multiply(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                const StreamContext& context) const {
    const auto with = [&]<class Tile>(Tile) {
      launch_tiles<Tile>(work, fp32_gemm_kernel<Tile, Gemm, Epilogue>, 0, gemm, epilogue, sm_count, context);
    };
    if (suits<Large>(gemm, sm_count)) return with(Large{});
    if (suits<Medium>(gemm, sm_count)) return with(Medium{});
    with(Small{});
  }
};

}  // namespace

std::unique_ptr<Gemms<float>> fp32_gemms(const Setup<float>& setup) {
  return gemms_on(setup, Fp32Backend{{}, setup.gpu.device.sm_count});
}

}  // namespace nnladder::v4
