#include "v4_fused_streams/conv/resident/plan.cuh"

#include <algorithm>
#include <utility>

namespace nnladder::v4::conv {
namespace {

constexpr int kGradientBytes = 32 * 1024;  // the scratch for the first level's parts

struct Block {
  std::size_t conv;  // index of the layer
  std::size_t last;  // the pool, or without one the convolution again
  Activation activation;
};

// The convolutions before the first dense layer, or none if one has more than a pool and an activation.
template <class Layers>
std::vector<Block> blocks_of(const Layers& layers) {
  std::vector<Block> blocks;
  std::size_t l = 0;
  const auto next_is = [&](LayerKind kind) { return l < layers.size() && layers[l].kind == kind; };
  while (next_is(LayerKind::kConv)) {
    Block block{l, l, Activation::kLinear};
    ++l;
    const bool activation_first = next_is(LayerKind::kActivation);
    if (activation_first) block.activation = layers[l++].activation;
    if (next_is(LayerKind::kPool) && layers[l].kernel == 2) block.last = l++;
    if (!activation_first && next_is(LayerKind::kActivation)) block.activation = layers[l++].activation;
    blocks.push_back(block);
  }
  while (next_is(LayerKind::kDropout)) ++l;
  return next_is(LayerKind::kDense) ? blocks : std::vector<Block>();
}

// From the fastest to the smallest.
enum class Packing : std::uint8_t {
  kSpread,   // a pixel is an odd number of chunks, which puts eight neighbours in different banks
  kTight,    // it is not
  kOverlaid  // and Plan::overlaid, with which the cnn preset fits Turing's 64 KB
};

Plan lay_out(const Layout& layout, int images, Packing packing) {
  const std::vector<Block> blocks = blocks_of(layout.layers());
  Plan plan;
  plan.images = images;
  const int count = static_cast<int>(blocks.size());
  const auto overwrites_next_input = [&](int l) { return l + 1 < count && blocks[l].last == blocks[l].conv; };
  plan.overlaid =
      packing == Packing::kOverlaid && count > 1 && !overwrites_next_input(0) && !overwrites_next_input(1);
  const auto images_at = [&](int offset, const Extent& extent, int border) {
    const int pixel_bytes = (extent.pitch / 8 | static_cast<int>(packing == Packing::kSpread)) * kChunkBytes;
    const int height = extent.height + 2 * border;
    const int width = extent.width + 2 * border;
    return Images{offset,
                  extent.height,
                  extent.width,
                  border,
                  pixel_bytes,
                  width * pixel_bytes,
                  height * width * pixel_bytes,
                  {height, width},
                  Divisor(extent.pitch / 8)};
  };
  const auto gradients_border = [&](int l) {
    const PackedLayer& layer = layout.layers()[blocks[l].conv];
    return l == 0 ? 0 : layer.kernel - 1 - layer.padding;
  };
  const auto gradients_at = [&](int offset, int l) {
    return images_at(offset, layout.layers()[blocks[l].conv].out, gradients_border(l));
  };
  int end = kFirstBuffer;
  const auto place = [&](const Images& placed) {
    end = std::max(end, placed.offset + images * placed.image_bytes);
    return placed;
  };
  const auto take_table = [&](int entries, int bytes) {
    return std::exchange(end, end + round_up(entries * bytes, kChunkBytes));
  };
  for (const Block& block : blocks) {
    const PackedLayer& layer = layout.layers()[block.conv];
    const Extent& pooled = layout.layers()[block.last].out;
    const int chunks = layer.depth / 8;
    const int filter_bytes = (chunks | 1) * kChunkBytes;
    const bool holds_gradients = plan.count > 0 && overwrites_next_input(plan.count - 1);
    const int border = std::max(layer.padding, holds_gradients ? gradients_border(plan.count - 1) : 0);
    plan.levels[plan.count] = {.input = place(images_at(end, layer.in, border)),
                               .gradients = {},
                               .pooled = block.last != block.conv,
                               .padding = layer.padding,
                               .taps_across = Divisor(plan.count == 0 ? 1 : layer.kernel),
                               .kernel = layer.kernel,
                               .chunks = chunks,
                               .filter_chunks = Divisor(chunks),
                               .channels = layer.out.channels,
                               .pitch = layer.out.pitch,
                               .outputs = {layer.out.height, layer.out.width},
                               .windows = {pooled.height, pooled.width},
                               .activation = block.activation,
                               .weights = static_cast<int>(layer.weights),
                               .filters = std::exchange(end, end + layer.out.pitch * filter_bytes),
                               .filter_bytes = filter_bytes};
    if (plan.overlaid && plan.count == 0) place(gradients_at(kFirstBuffer, 1));
    Level& level = plan.levels[plan.count];
    level.chunk_table = take_table(chunks + 1, 4);
    level.window_table = take_table(round_up(images * pooled.pixels(), kTurnPixels), kWindowEntryBytes);
    level.gradient_turns = Divisor(ceil_div(level.pitch, kSliceChannels) * (chunks / kGradientChunks + 1));
    if (plan.count == 0) {
      const auto parts_with_room = static_cast<int>(kGradientBytes / sizeof(float) / layer.parameter_count());
      level.gradient_splits = std::max(1, std::min(kWarps / level.gradient_turns.value(), parts_with_room));
    }
    ++plan.count;
    plan.parameters = static_cast<int>(layer.weights + layer.parameter_count());
  }
  plan.forward_bytes = end;
  for (int l = 0; l < plan.count; ++l) {
    const PackedLayer& layer = layout.layers()[blocks[l].conv];
    plan.levels[l].reverse_table = take_table(layer.kernel * layer.kernel * layer.out.pitch / 8 + 1, 8);
    plan.levels[l].gradients = overwrites_next_input(l)
                                   ? plan.levels[l + 1].input
                                   : place(gradients_at(plan.overlaid && l == 1 ? kFirstBuffer : end, l));
  }
  plan.backward_bytes = std::max(end, kGradientBytes);
  return plan;
}

std::string beyond(const char* what, int most, int actual) {
  return "up to " + std::to_string(most) + " " + what + ", not " + std::to_string(actual);
}

}  // namespace

std::string limit(const Model& model, int rows, int shared_bytes) {
  const std::vector<Layer>& layers = model.layers;
  if (layers.front().whitens) return "no whitening";
  const std::vector<Block> blocks = blocks_of(layers);
  if (blocks.empty() || blocks.size() > kMostLevels || model.has(LayerKind::kResidual)) {
    return "up to " + std::to_string(kMostLevels) +
           " convolutions, each with at most pool2 and an activation, and then dense layers without "
           "residuals";
  }
  for (const Block& block : blocks) {
    const Layer& layer = layers[block.conv];
    if (layer.out.channels > kMostChannels) return beyond("channels", kMostChannels, layer.out.channels);
    if (layer.kernel > 5 || layer.stride != 1 || layer.padding >= layer.kernel) {
      return "convolutions of stride 1, with a kernel of up to 5 and less padding than that";
    }
  }
  const Shape& input = model.input();
  if (input.channels > 4) return beyond("channels in the input", 4, input.channels);
  if (rows > kMostBatch) return beyond("images a batch", kMostBatch, rows);
  constexpr int kFarTooManyPixels = 1 << 16;
  if (input.height * input.width > kFarTooManyPixels ||
      lay_out(Layout(model, 1, kLayout), 1, Packing::kOverlaid).backward_bytes > shared_bytes) {
    return "images whose activations fit " + std::to_string(shared_bytes / 1024) + " KB of shared memory";
  }
  return "";
}

Plan make_plan(const Layout& layout, int rows, int sm_count, int shared_bytes) {
  for (int images = ceil_div(rows, sm_count); images >= 1; --images) {
    const Plan plan = lay_out(layout, images, Packing::kSpread);
    if (plan.backward_bytes <= shared_bytes) return plan;
  }
  const Plan tight = lay_out(layout, 1, Packing::kTight);
  return tight.backward_bytes <= shared_bytes ? tight : lay_out(layout, 1, Packing::kOverlaid);
}

std::optional<Plan> resident_plan(const Layout& layout, int images, int scratch_bytes, int shared_bytes) {
  for (const Packing packing : {Packing::kSpread, Packing::kTight}) {
    Plan plan = lay_out(layout, images, packing);
    plan.scratch = plan.levels[plan.count - 1].gradients.offset;
    plan.backward_bytes =
        std::max(plan.backward_bytes, plan.scratch + std::max(scratch_bytes, kGradientBytes));
    if (plan.backward_bytes <= shared_bytes) return plan;
  }
  return std::nullopt;
}

}  // namespace nnladder::v4::conv
