#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/owned.cuh"

namespace nnladder::v4::cluster {

// Up to two panels of one layer's biases, which one warp owns as the first rows of a piece.
struct BiasShare {
  int panels = 0;           // 0: this warp has none
  int offset = -1;          // of this thread's row, in the Layout
  ByRows gradients{};       // of the first panel
  int tiles_apart = 0;      // from there to the second
  float scale = 1;          // undoes a factor that the gradients carry
  float* shared = nullptr;  // where the forward pass reads the biases

  // `first_unit` is that of the panel in own_row().
  __device__ static int offset_in(const DenseLayer& layer, int panels, int first_unit) {
    return own_row() < panels && first_unit < layer.pitch ? layer.biases_offset() + first_unit : -1;
  }
};

template <class T>
class Biases {
 public:
  __device__ explicit Biases(const BiasShare& share) : share_(share) {}

  __device__ void load(const Task& task) {
    owned_.load(task, offsets());
    publish();
  }
  __device__ void store(const Task& task) const { owned_.store(task, offsets()); }

  __device__ void add_gradient(int tiles, const Thread& thread) {
    if (share_.panels == 0) return;
    const auto gradients = SharedTile<kDownFirst, kTransposed>::where([&](Chunk own) {
      const ByRows panel = share_.gradients.from(min(own.across, share_.panels - 1) * share_.tiles_apart);
      return thread.base + panel[0].offset + own.row() * kChunkBytes;
    });
    Sums<> totals = tile_of<16, 16>([&](int down, int) { return down == 0 ? owned_.sums[0](0, 0) : Pair{}; });
#pragma unroll 4
    for (int tile = 0; tile < tiles; ++tile)
      add_product<Cores<T>>(totals, ones<T>(), (gradients + tile * share_.gradients.stride).load());
    owned_.sums[0] = own_row() == 0 ? part<8, 8>(totals) : part<8, 8>(totals, 0, 1);
  }

  __device__ void begin_step(const Task& /*task*/, float kept) { owned_.begin_step(kept, share_.scale); }
  __device__ void update(const Task& task, const StepSettings& settings) {
    if (share_.panels == 0) return;
    owned_.update(task, settings, share_.scale);
    publish();
  }

 private:
  __device__ auto offsets() const {
    return [first = share_.offset](int /*tile*/, Place at) { return first < 0 ? -1 : first + at.column; };
  }
  __device__ void publish() const {
    if (own_row() < share_.panels) store_matrix(share_.shared, kPanel, owned_.weights[0]);
  }

  BiasShare share_;
  Owned<T, 1, 8, kPanel> owned_;
};

}  // namespace nnladder::v4::cluster
