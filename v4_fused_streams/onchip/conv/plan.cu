#include "v4_fused_streams/onchip/conv/plan.cuh"

#include <utility>

namespace nnladder::v4::conv {
namespace {

struct Block {
  std::size_t conv;  // index of the layer
  std::size_t pool;
  Activation activation;
};

// The convolutions before the first dense layer, or none unless each has one pool and at most one activation.
template <class Layers>
std::vector<Block> blocks_of(const Layers& layers) {
  std::vector<Block> blocks;
  std::size_t l = 0;
  const auto next_is = [&](LayerKind kind) { return l < layers.size() && layers[l].kind == kind; };
  while (next_is(LayerKind::kConv)) {
    Block block{l++, 0, Activation::kLinear};
    const bool activation_first = next_is(LayerKind::kActivation);
    if (activation_first) block.activation = layers[l++].activation;
    if (!next_is(LayerKind::kPool) || layers[l].kernel != 2) return {};
    block.pool = l++;
    if (!activation_first && next_is(LayerKind::kActivation)) block.activation = layers[l++].activation;
    blocks.push_back(block);
  }
  return next_is(LayerKind::kDense) ? blocks : std::vector<Block>();
}

// `spread` makes a pixel an odd number of chunks, which puts eight neighbours in different banks.
Plan lay_out(const Layout& layout, int images, bool spread) {
  Plan plan;
  plan.images = images;
  int end = kFirstBuffer;
  const auto place = [&](const Extent& extent, int border) {
    const int pixel_bytes = (extent.pitch / 8 | static_cast<int>(spread)) * kChunkBytes;
    const int height = extent.height + 2 * border;
    const int width = extent.width + 2 * border;
    return Images{std::exchange(end, end + images * height * width * pixel_bytes),
                  extent.height,
                  extent.width,
                  border,
                  pixel_bytes,
                  width * pixel_bytes,
                  height * width * pixel_bytes,
                  {height, width},
                  Divisor(extent.pitch / 8)};
  };
  const auto take_table = [&](int entries, int bytes) {
    return std::exchange(end, end + round_up(entries * bytes, kChunkBytes));
  };
  const std::vector<Block> blocks = blocks_of(layout.layers());
  for (const Block& block : blocks) {
    const PackedLayer& layer = layout.layers()[block.conv];
    const Extent& pooled = layout.layers()[block.pool].out;
    const int chunks = layer.depth / 8;
    const int filter_bytes = (chunks | 1) * kChunkBytes;
    plan.levels[plan.count] = {.input = place(layer.in, layer.padding),
                               .gradients = {},
                               .taps_across = Divisor(plan.count == 0 ? 1 : layer.kernel),
                               .kernel = layer.kernel,
                               .chunks = chunks,
                               .channels = layer.out.channels,
                               .pitch = layer.out.pitch,
                               .inputs = {layer.in.height, layer.in.width},
                               .outputs = {layer.out.height, layer.out.width},
                               .windows = {pooled.height, pooled.width},
                               .activation = block.activation,
                               .weights = static_cast<int>(layer.weights),
                               .filters = std::exchange(end, end + layer.out.pitch * filter_bytes),
                               .filter_bytes = filter_bytes,
                               .filter_chunks = Divisor(chunks),
                               .chunk_table = take_table(chunks + 2, 4)};
    ++plan.count;
    plan.parameters = static_cast<int>(layer.weights + layer.parameter_count());
  }
  plan.forward_bytes = end;
  for (int l = 0; l < plan.count; ++l) {
    const PackedLayer& layer = layout.layers()[blocks[l].conv];
    plan.levels[l].gradients = place(layer.out, l == 0 ? 0 : layer.kernel - 1 - layer.padding);
    plan.levels[l].reverse_table = take_table(layer.kernel * layer.kernel * layer.out.pitch / 8 + 1, 8);
    plan.levels[l].pixel_table = take_table(round_up(images * layer.out.pixels(), 16), 4);
  }
  constexpr int kGradientBytes =
      kWarps * 32 * 16 * sizeof(float);  // the first level's parts reuse everything
  plan.backward_bytes = std::max(end, kGradientBytes);
  return plan;
}

std::string beyond(const char* what, int most, int actual) {
  return "up to " + std::to_string(most) + " " + what + ", not " + std::to_string(actual);
}

}  // namespace

std::string limit(const Model& model, int rows, int shared_bytes) {
  const std::vector<Layer>& layers = model.layers;
  const std::vector<Block> blocks = blocks_of(layers);
  if (blocks.empty() || blocks.size() > kMostLevels) {
    return "up to " + std::to_string(kMostLevels) + " convolutions, each with pool2, and then dense layers";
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
      lay_out(Layout(model, 1, kLayout), 1, false).backward_bytes > shared_bytes) {
    return "images whose activations fit " + std::to_string(shared_bytes / 1024) + " KB of shared memory";
  }
  return "";
}

Plan make_plan(const Layout& layout, int rows, int sm_count, int shared_bytes) {
  for (int images = ceil_div(rows, sm_count); images >= 1; --images) {
    const Plan plan = lay_out(layout, images, true);
    if (plan.backward_bytes <= shared_bytes) return plan;
  }
  return lay_out(layout, 1, false);
}

}  // namespace nnladder::v4::conv
