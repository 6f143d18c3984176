// v4.onchip, for CNNs
// Bottleneck: in v4.graph each convolution is three launches, and each of those reads its patches from L2
// once
//             for every tap of the filter.
// Remedy:     a block takes a few images through all convolutions and pools in shared memory, and in a second
//             launch back again. A patch is never built: ldmatrix takes an address for each row.
// Benchmark:  epoch/cnn:256/v4.onchip
//
// All products step through k two chunks (16 values) at a time. A chunk or pixel beyond the edge is read from
// the chunk of zeros in one operand, and as the last real one in the other.
#include "v4_fused_streams/onchip/conv_stack.cuh"

#include "v4_fused_streams/onchip/fragments.cuh"
#include "v4_fused_streams/slices.cuh"

namespace nnladder::v4::conv {
namespace {

using Task = Stack::Task;
constexpr int kThreads = kWarps * cuda::kWarp;
constexpr int kPanels = kMostChannels / 8;

__device__ inline std::uint8_t* shared(int offset) { return cuda::dynamic_shared<std::uint8_t>() + offset; }
__device__ inline Word& shared_word(int offset) { return *reinterpret_cast<Word*>(shared(offset)); }
__device__ inline int area(const PixelGrid& grid) { return grid.height.value() * grid.width.value(); }

// This block's images of the batch.
struct Share {
  int first;
  int count;

  __device__ Share(const Plan& plan, int rows)
      : first(blockIdx.x * plan.images), count(min(plan.images, rows - first)) {}
};

__device__ inline void write_constants() {
  if (threadIdx.x < 8) shared_word(kZeros + 4 * threadIdx.x) = threadIdx.x < 4 ? 0 : kPairOfOnes;
}

// From [sample][y][x][channel] in global memory, with the border.
__device__ inline void start_loading(const Images& images, const Bf16* batch, const Share& share) {
  const int chunks = images.chunks.value();
  for (int i = threadIdx.x; i < share.count * area(images.bordered) * chunks; i += kThreads) {
    const auto [pixel, chunk] = images.chunks.divide(i);
    const auto [image, y, x] = images.bordered.locate(pixel);
    const unsigned row = y - images.border;
    const unsigned column = x - images.border;
    const bool inside =
        row < static_cast<unsigned>(images.height) && column < static_cast<unsigned>(images.width);
    const Bf16* from =
        inside ? batch + ((((share.first + image) * images.height + row) * images.width + column) * chunks +
                          chunk) *
                             8
               : nullptr;
    cuda::start_copy<false>(shared(images.offset + pixel * images.pixel_bytes + chunk * kChunkBytes), from);
  }
}

__device__ inline void start_loading_filters(const Level& level, const Bf16* weights) {
  for (int i = threadIdx.x; i < level.pitch * level.chunks; i += kThreads) {
    const auto [filter, chunk] = level.filter_chunks.divide(i);
    cuda::start_copy<false>(shared(level.filters + filter * level.filter_bytes + chunk * kChunkBytes),
                            weights + level.weights + i * 8);
  }
}

__device__ inline void clear(const Images& images, const Share& share) {
  for (int i = threadIdx.x * kChunkBytes; i < share.count * images.image_bytes; i += kThreads * kChunkBytes) {
    store(&shared_word(images.offset + i), Pack<Word, 4>{});
  }
}

// Where a filter's chunk lies in the input, from the patch's corner.
__device__ inline int chunk_offset(const Level& level, int chunk) {
  const auto [tap, part] = level.input.chunks.divide(chunk);
  const auto [ky, kx] = level.taps_across.divide(tap);
  return ky * level.input.line_bytes + kx * level.input.pixel_bytes + part * kChunkBytes;
}

// sums[tile][panel] += two tiles of 16 rows times up to four panels of 8 columns, over one step of k.
template <class LoadPanels>
__device__ void multiply_step(Quad (&sums)[2][kPanels], const Matrices (&a)[2], int panels,
                              const LoadPanels& load_two) {
#pragma unroll
  for (int first = 0; first < kPanels; first += 2) {
    if (first >= panels) continue;
    const Matrices b = load_two(first);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      multiply_add(sums[i % 2][first + i / 2], a[i % 2], b[i / 2 * 2], b[i / 2 * 2 + 1]);
  }
}

// Convolution, pool, bias and activation. A warp takes 8 pool windows at a time, as two tiles: the windows'
// upper pixels and their lower ones, left in rows 0 to 7 and right in rows 8 to 15. So all four of a
// window's sums land in one lane.
__device__ inline void level_forward(const Task& task, int l, const Share& share) {
  const Level& level = task.plan.levels[l];
  const int lane = cuda::lane_index();
  const int windows = share.count * area(level.windows);
  const int panels = level.pitch / 8;
  Pack<float, 2> biases[kPanels];
#pragma unroll
  for (int p = 0; p < kPanels; ++p) {
    biases[p] = load<2>(task.parameters.master.parameters + level.weights + level.pitch * level.chunks * 8 +
                        min(p, panels - 1) * 8 + 2 * lane_t());
  }
  for (int first = warp_index() * 8; first < windows; first += kWarps * 8) {
    const auto read = level.windows.locate(min(first + lane % 8, windows - 1));
    const int corner = level.input.at(read.sample, 2 * read.y, 2 * read.x + lane / 8 % 2);
    Quad sums[2][kPanels] = {};
#pragma unroll 2
    for (int k = 0; k < level.chunks; k += 2) {
      const bool real = k + lane / 16 < level.chunks;
      const int upper = corner + chunk_offset(level, k + lane / 16);
      const Matrices a[2] = {load_matrices(shared(real ? upper : kZeros)),
                             load_matrices(shared(real ? upper + level.input.line_bytes : kZeros))};
      multiply_step(sums, a, panels, [&](int panel) {
        const int filter = min(panel + lane / 16, panels - 1) * 8 + lane % 8;
        return load_matrices(shared(level.filters + filter * level.filter_bytes +
                                    min(k + lane / 8 % 2, level.chunks - 1) * kChunkBytes));
      });
    }

    const int window = first + lane_g();
    if (window >= windows) continue;
    const Images& next = task.plan.levels[min(l + 1, task.plan.count - 1)].input;
    const auto [image, y, x] = level.windows.locate(window);
    const int in_shared = next.at(image, y + next.border, x + next.border) + 4 * lane_t();
    const int in_global = (share.first * area(level.windows) + window) * level.pitch + 2 * lane_t();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      if (p >= panels) continue;
      float best[2];
      Pack<std::uint8_t, 2> winner;
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        int place = 0;
        best[j] = sums[0][p][j];
#pragma unroll
        for (int i = 1; i < 4; ++i) {
          const float sum = sums[i / 2][p][i % 2 * 2 + j];
          if (beats(sum, best[j])) {
            best[j] = sum;
            place = i;
          }
        }
        winner[j] = place;
        best[j] += biases[p][j];
      }
      const Pack<float, 2> values = activate_pack(level.activation, Pack<float, 2>{best[0], best[1]},
                                                  8 * p + 2 * lane_t(), level.channels);
      const Word word = pack_pair(values[0], values[1]);
      if (l + 1 < task.plan.count) shared_word(in_shared + p * kChunkBytes) = word;
      *reinterpret_cast<Word*>(task.outputs[l] + in_global + 8 * p) = word;
      store(task.winners[l] + in_global + 8 * p, winner);
    }
  }
}

// The input gradient, and on through the level before: its activation and pool, into its slopes. A warp takes
// 32 pixels at a time; k runs over the taps and this level's channels.
__device__ inline void level_backward(const Task& task, int l, const Share& share) {
  const Level& level = task.plan.levels[l];
  const Level& before = task.plan.levels[l - 1];
  const Images& slopes = level.slopes;
  const int lane = cuda::lane_index();
  const int pixels = share.count * area(level.inputs);
  const int panels = before.pitch / 8;
  const int chunks = level.kernel * level.kernel * slopes.chunks.value();
  // From the last warp down, because level_gradient loads the first ones.
  for (int first = (kWarps - 1 - warp_index()) * 32; first < pixels; first += kWarps * 32) {
    // Row 8i + g of the 32; fetched now, to arrive during the product.
    Pack<std::uint8_t, 2> winners[4][kPanels];
#pragma unroll
    for (int i = 0; i < 4 * kPanels; ++i) {
      const int pixel =
          share.first * area(level.inputs) + min(first + i / kPanels * 8 + lane_g(), pixels - 1);
      winners[i / kPanels][i % kPanels] = load<2>(task.winners[l - 1] + pixel * before.pitch +
                                                  min(i % kPanels, panels - 1) * 8 + 2 * lane_t());
    }
    int corners[2];
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const auto [image, y, x] = level.inputs.locate(min(first + tile * 16 + lane % 16, pixels - 1));
      corners[tile] = slopes.at(image, y + level.kernel - 1, x + level.kernel - 1);
    }
    Quad sums[2][kPanels] = {};
#pragma unroll 2
    for (int k = 0; k < chunks; k += 2) {
      const bool real = k + lane / 16 < chunks;
      const auto [tap, part] = slopes.chunks.divide(k + lane / 16);
      const auto [ky, kx] = level.taps_across.divide(tap);
      const int offset = part * kChunkBytes - ky * slopes.line_bytes - kx * slopes.pixel_bytes;
      const Matrices a[2] = {load_matrices(shared(real ? corners[0] + offset : kZeros)),
                             load_matrices(shared(real ? corners[1] + offset : kZeros))};
      const auto of_b = slopes.chunks.divide(min(k + lane / 8 % 2, chunks - 1));
      const int row = level.filters + (of_b.remainder * 8 + lane % 8) * level.filter_bytes +
                      of_b.quotient * panels * kChunkBytes;
      multiply_step(sums, a, panels, [&](int panel) {
        return load_matrices<true>(shared(row + min(panel + lane / 16, panels - 1) * kChunkBytes));
      });
    }

#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (first + 8 * i + lane_g() >= pixels) continue;
      const auto [image, y, x] = level.inputs.locate(first + 8 * i + lane_g());
      const int value = level.input.at(image, y + level.input.border, x + level.input.border) + 4 * lane_t();
      const int window =
          before.slopes.at(image, 2 * y + before.slopes.border, 2 * x + before.slopes.border) + 4 * lane_t();
#pragma unroll
      for (int p = 0; p < kPanels; ++p) {
        if (p >= panels) continue;
        const Word values = shared_word(value + p * kChunkBytes);
        const Word dz = pack_pair(sums[i / 2][p][i % 2 * 2] * slope(before.activation, low_of(values)),
                                  sums[i / 2][p][i % 2 * 2 + 1] * slope(before.activation, high_of(values)));
#pragma unroll
        for (int place = 0; place < 4; ++place) {
          const Word mask =
              (winners[i][p][0] == place ? 0xffffU : 0) | (winners[i][p][1] == place ? 0xffff0000U : 0);
          shared_word(window + place / 2 * before.slopes.line_bytes + place % 2 * before.slopes.pixel_bytes +
                      p * kChunkBytes) = dz & mask;
        }
      }
    }
  }
}

// The weight gradient of all channels by two chunks of the filter, [16 channels][chunk], over every
// `slices`-th step of 16 pixels. The chunk after the last is ones, and so gives the bias gradient.
struct GradientTile {
  Quad sums[2][2] = {};

  __device__ void add(const Level& level, int pair, int slice, int slices, const Share& share) {
    const int lane = cuda::lane_index();
    const int pixels = share.count * area(level.outputs);
    const int chunk = 2 * pair + lane / 16;
    const int offset = chunk_offset(level, chunk);
    const int last_panel = level.pitch / 8 - 1;
#pragma unroll 2
    for (int first = slice * 16; first < pixels; first += slices * 16) {
      const auto [image, y, x] = level.outputs.locate(min(first + lane % 16, pixels - 1));
      const Matrices b =
          load_matrices<true>(shared(chunk < level.chunks ? level.input.at(image, y, x) + offset : kOnes));
      const int slope = level.slopes.at(image, y + level.slopes.border, x + level.slopes.border);
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        const Matrices dz = load_matrices<true>(
            shared(first + lane % 16 < pixels ? slope + min(2 * tile + lane / 16, last_panel) * kChunkBytes
                                              : kZeros));
#pragma unroll
        for (int j = 0; j < 2; ++j)
          multiply_add(sums[tile][j], {dz[0], dz[2], dz[1], dz[3]}, b[2 * j], b[2 * j + 1]);
      }
    }
  }

  // One of the four quads.
  __device__ static void write(const Level& level, int pair, int quad, const Quad& sum, float* partials) {
    const int chunk = 2 * pair + quad % 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = quad / 2 * 16 + half * 8 + lane_g();
      if (channel >= level.pitch) continue;
      float* layer = partials + level.weights;
      if (chunk < level.chunks) {
        store(layer + (channel * level.chunks + chunk) * 8 + 2 * lane_t(),
              Pack<float, 2>{sum[2 * half], sum[2 * half + 1]});
      } else if (chunk == level.chunks && lane_t() == 0) {
        layer[level.pitch * level.chunks * 8 + channel] = sum[2 * half];
      }
    }
  }
};

// A warp takes two chunks of the filter at a time.
__device__ inline void level_gradient(const Level& level, const Share& share, float* partials) {
  for (int pair = warp_index(); 2 * pair <= level.chunks; pair += kWarps) {
    GradientTile tile;
    tile.add(level, pair, 0, 1, share);
#pragma unroll
    for (int quad = 0; quad < 4; ++quad)
      GradientTile::write(level, pair, quad, tile.sums[quad / 2][quad % 2], partials);
  }
}

// The first level has few chunks and many pixels, so the warps share out the pixels too.
__device__ inline void first_level_gradient(const Level& level, const Share& share, float* partials) {
  const int pairs = level.chunks / 2 + 1;
  const int slices = kWarps / pairs;
  GradientTile tile;
  if (warp_index() < pairs * slices)
    tile.add(level, warp_index() % pairs, warp_index() / pairs, slices, share);
  __syncthreads();  // nobody still reads shared memory
  const auto part = [](int warp, int quad) {
    return cuda::dynamic_shared<Quad>() + (warp * 4 + quad) * cuda::kWarp + cuda::lane_index();
  };
#pragma unroll
  for (int quad = 0; quad < 4; ++quad) *part(warp_index(), quad) = tile.sums[quad / 2][quad % 2];
  __syncthreads();  // all parts are written
  for (int i = warp_index(); i < 4 * pairs; i += kWarps) {
    Quad sum{};
    for (int slice = 0; slice < slices; ++slice) sum += *part(slice * pairs + i / 4, i % 4);
    GradientTile::write(level, i / 4, i % 4, sum, partials);
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    forward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bf16* inputs,
                   [[maybe_unused]] int rows) {
#ifdef NNL_TENSOR_CORES
  const Plan& plan = task.plan;
  const Share share(plan, rows);
  write_constants();
  for (int l = 1; l < plan.count; ++l) {
    if (plan.levels[l].input.border > 0) clear(plan.levels[l].input, share);
  }
  cuda::await_previous_kernel();
  start_loading(plan.levels[0].input, inputs, share);
  for (int l = 0; l < plan.count; ++l) start_loading_filters(plan.levels[l], task.parameters.operands);
  cuda::close_copy_group();
  cuda::await_copy_groups<0>();
#pragma unroll 1
  for (int l = 0; l < plan.count; ++l) {
    __syncthreads();  // this level's input is complete
    level_forward(task, l, share);
  }
#endif
}

__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bf16* inputs,
                    [[maybe_unused]] int rows) {
#ifdef NNL_TENSOR_CORES
  const Plan& plan = task.plan;
  const Share share(plan, rows);
  float* partials = task.partials + blockIdx.x * plan.parameters;
  write_constants();
  for (int l = 0; l + 1 < plan.count; ++l)
    clear(plan.levels[l].slopes, share);  // borders, and what no pool covers
  cuda::await_previous_kernel();
  start_loading(plan.levels[plan.count - 1].slopes, task.gradient, share);
  for (int l = 1; l < plan.count; ++l) {
    start_loading(plan.levels[l].input, task.outputs[l - 1], share);
    start_loading_filters(plan.levels[l], task.parameters.operands);
  }
  cuda::close_copy_group();
  start_loading(plan.levels[0].input, inputs, share);  // needed last
  cuda::close_copy_group();
  cuda::await_copy_groups<1>();
#pragma unroll 1
  for (int l = plan.count - 1; l > 0; --l) {
    __syncthreads();  // this level's slopes are complete
    level_backward(task, l, share);
    level_gradient(plan.levels[l], share, partials);
  }
  cuda::await_copy_groups<0>();
  __syncthreads();  // and the first level's, with its input
  first_level_gradient(plan.levels[0], share, partials);
#endif
}

}  // namespace

Stack::Stack(const Layout& layout, std::span<const Unit<Bf16>> units, const Parameters<Bf16>& parameters,
             int rows, const cuda::Device& device, cuda::DeviceMemory& memory)
    : task_{make_plan(layout, rows, device.multiprocessors, device.shared_bytes),
            parameters,
            {},
            {},
            nullptr,
            nullptr} {
  for (int l = 0; l < task_.plan.count; ++l) {
    task_.outputs[l] = units[l].output;
    task_.winners[l] = units[l].winners;
    task_.gradient = units[l].gradient;
  }
  task_.partials = memory.zeros<float>(static_cast<std::size_t>(ceil_div(rows, task_.plan.images)) *
                                       task_.plan.parameters);
}

void Stack::forward(const Bf16* inputs, int rows, const Lane& lane) const {
  cuda::launch("convs_forward", forward_kernel,
               lane.launch(ceil_div(rows, task_.plan.images), kThreads, task_.plan.forward_bytes), task_,
               inputs, rows);
}

void Stack::learn(const Bf16* inputs, int rows, const StepRates<float>* rates, const Lane& lane) const {
  const int blocks = ceil_div(rows, task_.plan.images);
  cuda::launch("convs_backward", backward_kernel, lane.launch(blocks, kThreads, task_.plan.backward_bytes),
               task_, inputs, rows);
  Update<Bf16> all_levels(task_.parameters, PackedLayer(), rates);
  all_levels.count = task_.plan.parameters;
  finish_update(task_.partials, blocks, all_levels, lane);
}

}  // namespace nnladder::v4::conv
