#include "v4_fused_streams/onchip/mlp/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace nnladder::v4::mlp {
namespace {

// Lays out shared memory for chunks of `rows` samples.
void place_buffers(Plan& plan, int rows) {
  plan.chunk_rows = rows;
  plan.tiles = ceil_div(rows, kTileRows);
  plan.shared_bytes = kControlBytes;
  const auto take = [&](int bytes) {
    return std::exchange(plan.shared_bytes, plan.shared_bytes + round_up(bytes, kPieceBytes));
  };
  plan.buffer_bytes = rows * plan.row_bytes + kGroup;  // the last group may reach past the last row
  if (borrows_buffer(plan.first_panels, plan.second_panels))
    plan.buffer_bytes = std::max(plan.buffer_bytes, plan.tiles * partials_stride(plan.first_panels));
  plan.inputs = take(2 * plan.buffer_bytes);
  plan.scratch = take(plan.tiles * scratch_stride(plan.first_panels, plan.second_panels));
  plan.hidden_exchange = take(plan.tiles * kBlocks * plan.second_panels * kTileBytes);
  plan.logit_partials = take(plan.output_panels * kBlocks * kPieceBytes);
  plan.second_weights = take(kBlocks * plan.second_panels * 2 * kPieceBytes);
  plan.last_weights = take(plan.output_panels * 2 * kPieceBytes);
  plan.targets = take(2 * plan.output_panels * kOwnedRows * kPanel * static_cast<int>(sizeof(float)));
}

}  // namespace

std::string limit(const Model& model, int rows) {
  const std::vector<Layer>& layers = model.layers;
  int dense = 0;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    const bool is_last = l + 1 == layers.size();
    if (layers[l].kind == LayerKind::kDense) {
      ++dense;
      if (!is_last && layers[l].out.channels > kMostUnits) {
        return fmt::format("hidden layers of up to {} units, not {}", kMostUnits, layers[l].out.channels);
      }
    } else if (layers[l].kind != LayerKind::kActivation || l == 0 || is_last ||
               layers[l - 1].kind != LayerKind::kDense) {
      return "dense layers with at most one activation between them and none at either end";
    }
  }
  if (dense < 2 || dense > 3) return fmt::format("one or two hidden layers, not {}", dense - 1);
  if (model.input().size() > kMostInputs)
    return fmt::format("up to {} inputs, not {}", kMostInputs, model.input().size());
  if (model.outputs() > kMostOutputs)
    return fmt::format("up to {} outputs, not {}", kMostOutputs, model.outputs());
  if (rows > kMostBatch) return fmt::format("MLP batches of up to {}, not {}", kMostBatch, rows);
  return "";
}

Plan make_plan(const Job& job, const Layout& layout, int shared_bytes) {
  std::vector<Dense> dense;
  for (const PackedLayer& layer : layout.layers()) {
    if (layer.kind == LayerKind::kDense) {
      dense.push_back({static_cast<int>(layer.weights), layer.depth, layer.out.pitch, layer.out.channels});
    } else {
      dense.back().activation = layer.activation;
    }
  }
  Plan plan{.first = dense.front(), .second = dense.size() == 3 ? dense[1] : Dense(), .last = dense.back()};
  plan.first_panels = ceil_div(plan.first.units, kBlocks * kPanel);
  plan.second_panels = ceil_div(plan.second.units, kBlocks * kPanel);
  plan.output_panels = 2 * ceil_div(plan.last.units, 2 * kPanel);
  plan.fp16 = job.precision == Precision::kFp16;
  plan.bytes = !job.data->bytes.empty() && job.data->byte_scale.is_plain();
  // An odd number of 16-byte pieces puts eight neighbouring rows in different banks.
  const int used = plan.bytes ? plan.first.depth : 2 * round_up(plan.first.depth, kGroup);
  plan.row_bytes = (ceil_div(used, 16) | 1) * 16;

  const int batch = job.batch_rows();
  for (int chunks = ceil_div(batch, kWarps * kTileRows); chunks <= batch; ++chunks) {
    place_buffers(plan, ceil_div(batch, chunks));
    if (plan.shared_bytes <= shared_bytes) return plan;
  }
  throw std::runtime_error("the model does not fit this card's shared memory");
}

}  // namespace nnladder::v4::mlp
