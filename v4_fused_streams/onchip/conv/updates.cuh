// The last launch of a step. It adds up the blocks' parts of the convolutions' weight gradients, and also
// updates the small dense layers. On side streams those would wait anyway, since the backward kernel fills
// the card, and the next step would then wait for three streams.
#pragma once

#include "v4_fused_streams/gemm/tensor_backend.cuh"
#include "v4_fused_streams/network/op.cuh"

namespace nnladder::v4::conv {

template <class Cores, class T = Cores::Value>
class Updates {
  using Tile = TensorTiles<Cores>::Small;
  using Gradient = PlainGemm<Pass::kGradient, T>;
  using GradientBlock = TensorBlock<Tile, Gradient, Update<T>>;
  static constexpr int kMostDense = 4;
  static_assert(Tile::kThreads == cuda::kBlock);

 public:
  struct Task {
    struct Dense {
      Gradient gemm;
      Update<T> update;
      int first_block;
      int tiles_down;
    };

    Dense dense[kMostDense];
    int dense_blocks;  // they come first
    Parts parts;
    Update<T> levels;

    __device__ void run() const {
      const auto block = static_cast<int>(blockIdx.x);
      if (block >= dense_blocks)
        return parts.finish(block - dense_blocks, levels, cuda::dynamic_shared<Quad>());
      // The kernel just before neither writes these operands nor reads these weights, so there is no waiting
      // for it.
      cuda::release_next_kernel();
      int l = 0;
#pragma unroll
      for (int later = 1; later < kMostDense; ++later)
        l += static_cast<int>(block >= dense[later].first_block);
      const Dense& own = dense[l];
      const int tile = block - own.first_block;
      GradientBlock::run(
          own.gemm, own.update,
          {tile % own.tiles_down * Tile::kM, tile / own.tiles_down * Tile::kN, 0, own.gemm.k()}, [] {});
    }
  };

  explicit Updates(const Setup<T>& setup)
      : parameters_(setup.parameters), rows_(setup.rows), sm_count_(setup.gpu.device.sm_count) {}

  // Takes on the layer's update, if v4.graph too would give it small tiles without split-K.
  bool adopt(const Link<T>& link) {
    if (link.own.layer.kind != LayerKind::kDense || links_.size() == kMostDense) return false;
    const Gradient gemm = gradient_of(link, rows_);
    if (splits_for<Tile>(gemm, sm_count_) > 1 || suits<typename TensorTiles<Cores>::Medium>(gemm, sm_count_))
      return false;
    links_.push_back(link);
    return true;
  }

  // The levels' parameters are the first `count` of the Layout.
  void launch(const float* partials, int splits, int count, const DeviceBatch<T>& batch,
              const StreamContext& context) const;

 private:
  static Gradient gradient_of(const Link<T>& link, int rows) {
    const PackedLayer& layer = link.own.layer;
    return {{link.own.gradient, rows, layer.out.pitch}, {link.previous.value().output, rows, layer.depth}};
  }

  Parameters<T> parameters_;
  int rows_;
  int sm_count_;
  std::vector<Link<T>> links_;
};

template <class Cores>
__global__ void __launch_bounds__(cuda::kBlock, Cores::Copy::kInRegisters ? 2 : 3)
    updates_kernel([[maybe_unused]] const __grid_constant__ typename Updates<Cores>::Task task) {
  if constexpr (Cores::kCompiled) task.run();
}

template <class Cores, class T>
void Updates<Cores, T>::launch(const float* partials, int splits, int count, const DeviceBatch<T>& batch,
                               const StreamContext& context) const {
  Update<T> levels(parameters_, PackedLayer(), batch.settings);
  levels.count = levels.trained = count;
  const Parts parts(partials, splits, count, count, count);
  const typename Task::Dense none{{}, levels, std::numeric_limits<int>::max(), 1};
  Task task{{none, none, none, none}, 0, parts, levels};
  Work work{"updates", levels.bytes() + parts.bytes()};
  for (std::size_t l = 0; l < links_.size(); ++l) {
    const PackedLayer& layer = links_[l].own.layer;
    const Gradient gemm = gradient_of(links_[l], batch.rows);
    const Update<T> update(parameters_, layer, batch.settings);
    task.dense[l] = {gemm, update, task.dense_blocks, ceil_div(gemm.m(), Tile::kM)};
    task.dense_blocks += tiles_of<Tile>(gemm);
    const Work own = update.work("", layer, batch.rows);
    work.bytes += own.bytes;
    work.flops += own.flops;
  }
  cuda::launch(work, updates_kernel<Cores>,
               context.launch(task.dense_blocks + parts.blocks(), cuda::kBlock,
                              GradientBlock::shared_bytes(batch.rows)),
               task);
}

}  // namespace nnladder::v4::conv
