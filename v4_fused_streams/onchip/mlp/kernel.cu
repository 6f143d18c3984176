// v4.onchip, for MLPs
// Bottleneck: a step of the mlp preset is 0.07 µs of arithmetic. v4.graph spends the rest on the gaps between
//             four kernels and on fetching the same weights from L2 again.
// Remedy:     one launch an epoch. A cluster of 16 blocks keeps the weights in its registers, split by hidden
//             unit, and the blocks store what little they exchange straight into each other's shared memory.
// Benchmark:  epoch/mlp:128/v4.onchip
//
// For each chunk of a batch, every block:
//   1. computes its own units of the first hidden layer, for all rows;
//  (2. with a second hidden layer: sends its part of each unit's sum to that unit's block, and finishes
//      its own;)
//   3. sends its part of each logit to the block that owns the row;
//   4. computes the loss of its own 8 rows, and sends their gradients to all blocks;
//   5. goes back to its own hidden units (with a second layer, sharing those gradients with all blocks too);
//   6. adds to its own weights' gradients, and after a batch's last chunk updates them.
// Meanwhile TMA delivers the next chunk's samples, which are read once for all 16 blocks.
//
// Before a block overwrites another's buffer, that one must have finished with it. For the logits and their
// gradients that is implied: the sender has since received something that left only afterwards. The other
// buffers need the cluster's barrier, whose two halves are placed so that the wait falls in idle time.
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

#include <cstddef>

#include "common/cuda/cluster_launch.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/onchip/mlp/layers.cuh"

namespace nnladder::v4::mlp {
namespace {

constexpr std::uint16_t kAllBlocks = (1U << kBlocks) - 1;

// Jobs for single warps, spread so that none has two at the same time.
constexpr int kFirstBiasWarp = 1;
constexpr int kLastBiasWarp = 2;  // and, with more than 16 outputs, the one after the next
constexpr int kSecondBiasWarp = 3;
constexpr int kRatesWarp = 4;
constexpr int kLossWarp = 5;
constexpr int kTargetWarp = 6;
constexpr int kInputWarp = 7;

struct Control {
  cuda::Barrier inputs_filled[2];
  cuda::Barrier hidden_parts;
  cuda::Barrier logit_parts;
  cuda::Barrier logit_slopes;
  cuda::Barrier hidden_slopes;
  alignas(16) float first_biases[2 * kPanel];
  float second_biases[2 * kPanel];
  float last_biases[kMostOutputs];
  StepRates<float> rates;  // of this step
};
static_assert(sizeof(Control) <= kControlBytes);

// Positions in Task::samples.
struct Chunk {
  int first;
  int batch_end;
  int end;
};

// Sends an 8x8 matrix, of which this lane holds one word, to the same place in every block.
__device__ inline void broadcast(Word word, std::uint8_t* matrix, cuda::Barrier& barrier) {
  Word row[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) row[i] = __shfl_sync(cuda::kAllLanes, word, i, 4);
#pragma unroll
  for (int i = 0; i < kBlocks / 4; ++i)
    cuda::send((rank() + 4 * i + lane_t()) % kBlocks, matrix + lane_g() * 16, row, barrier);
}

// sums += the left half of a + its right half. Unpacking BF16 and adding it would take 16 instructions; a
// GEMM with two identity matrices takes one.
__device__ inline void add_halves(Quad& sums, const Matrices& a) {
  const Word identity = lane_g() / 2 == lane_t() ? (kPairOfOnes & 0xffffU) << (lane_g() % 2 * 16) : 0;
  multiply_add(sums, a, identity, identity);
}

// Adds up kCount tiles of parts, in each of which a lane's two words lie together.
template <int kCount>
__device__ Quad add_parts(int first, int stride) {
  Quad sums[2] = {};
  const auto part = [&](int i) {
    return cuda::load<2>(reinterpret_cast<const Word*>(at(first + i * stride)) + 2 * cuda::lane_index());
  };
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const auto left = part(i);
    const auto right = part(i + 1);
    add_halves(sums[i / 2 % 2], {left[0], left[1], right[0], right[1]});
  }
  return sums[0] += sums[1];
}

// Over the four lanes that share a row.
template <class T, class Combine>
__device__ T across_row(T value, const Combine& combine) {
  value = combine(value, __shfl_xor_sync(cuda::kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(cuda::kAllLanes, value, 2));
}

// One tile of a block's own units in a hidden layer.
template <int kPanels>
struct Hidden {
  Matrices values{};  // as operand a: [panel][upper or lower rows]

  __device__ void activate(const Dense& layer, int panel, Quad sums, float scale, const float* biases) {
    const Pair bias = cuda::load<2>(biases + panel * kPanel + 2 * lane_t());
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = sums[i] * scale + bias[i % 2];
    with_activation(layer.activation, [&](Activation activation) {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const Pair pair = activate_pack(activation, Pair{sums[i], sums[i + 1]},
                                        first_unit_of(panel) + 2 * lane_t(), layer.units);
        values.words[2 * panel + i / 2] = pack_pair(pair[0], pair[1]);
      }
    });
  }

  // The gradient by the sums, from that by the values.
  __device__ Hidden backward(const Dense& layer, const Quad (&dy)[kPanels], float scale) const {
    Hidden slopes;
    with_activation(layer.activation, [&](Activation activation) {
#pragma unroll
      for (int i = 0; i < 2 * kPanels; ++i) {
        slopes.values.words[i] =
            pack_pair(dy[i / 2][i % 2 * 2] * scale * derivative(activation, low_of(values[i])),
                      dy[i / 2][i % 2 * 2 + 1] * scale * derivative(activation, high_of(values[i])));
      }
    });
    return slopes;
  }

  __device__ void store(std::uint8_t* tiles) const {
#pragma unroll
    for (int i = 0; i < 2 * kPanels; ++i) word_of(tiles + i * kMatrixBytes) = values[i];
  }
};

// kFirst and kSecond: a block's panels in each hidden layer.
template <int kFirst, int kSecond>
class Block {
  static constexpr bool kDeep = kSecond > 0;
  static constexpr int kSecondOrOne = kDeep ? kSecond : 1;
  static constexpr int kLastInputs = kDeep ? kSecond : kFirst;

  static constexpr bool kBorrows = borrows_buffer(kFirst, kSecond);

  // Once a warp has added up its tile's parts, it keeps the tile's values and gradients in the scratch.
  static constexpr int kPartsStride = parts_stride(kFirst);
  static constexpr int kScratchStride = scratch_stride(kFirst, kSecond);
  static constexpr int kFirstValues = 0;
  static constexpr int kSecondValues = kFirstValues + kFirst * kTileBytes;
  static constexpr int kFirstSlopes = kSecondValues + kSecond * kTileBytes;
  static constexpr int kLogitSlopes = kFirstSlopes + kFirst * kTileBytes;
  static_assert(kLogitSlopes + kMostOutputs / kPanel * kTileBytes <= kScratchStride);
  // Likewise the second layer's parts, [panel][sender], make way for all its gradients, [panel][owner].
  static constexpr int kExchangeStride = kBlocks * kSecond * kTileBytes;

 public:
  __device__ explicit Block(const Task& task)
      : task_(task),
        plan_(task.plan),
        first_(thread_),
        second_(thread_, plan_.second, kBlocks * kSecond, plan_.second_weights),
        last_(thread_, plan_.last, plan_.output_panels, plan_.last_weights),
        biases_(bias_share()) {}

  // Inlined, or all of this object, weights and all, would move from registers to local memory.
  __device__ __forceinline__ void run() {
    start();
    Chunk chunk = chunk_at(0, min(task_.batch_rows, task_.samples.rows));
    const int sample = sample_to_fetch(chunk);
    fetch_targets(chunk, sample, 0);
    fetch_inputs(chunk, sample, 0);
    for (int step = 0; chunk.first < task_.samples.rows; ++round_) {
      const bool ends_batch = chunk.end == chunk.batch_end;
      const Chunk next = chunk_at(
          chunk.end, ends_batch ? min(chunk.end + task_.batch_rows, task_.samples.rows) : chunk.batch_end);
      find_slopes(step, chunk, next);
      add_gradients();
      if (ends_batch) {
        const StepRates<float> rates = control().rates;
        const int moments = task_.parameters.rule.moments;
        moments == 0 ? update<0>(rates) : (moments == 1 ? update<1>(rates) : update<2>(rates));
        ++step;
      }
      chunk = next;
    }
    for_each_layer([&](auto& layer) { layer.store(task_); });
    cuda::cluster_barrier();  // no block leaves while another may still signal to it
  }

 private:
  __device__ static Control& control() { return *cuda::dynamic_shared<Control>(); }
  __device__ int inputs(int round) const { return plan_.inputs + (round & 1) * plan_.buffer_bytes; }
  __device__ int first_parts() const { return kBorrows ? inputs(round_ + 1) : plan_.scratch; }
  __device__ Pair* targets(int round, int panel) const {
    return reinterpret_cast<Pair*>(at(plan_.targets)) +
           (round % 2 * plan_.output_panels + panel) * cuda::kWarp + cuda::lane_index();
  }
  __device__ Chunk chunk_at(int first, int batch_end) const {
    return {first, batch_end, min(first + plan_.chunk_rows, batch_end)};
  }
  __device__ static int own_row() { return rank() * kOwnedRows + lane_g(); }
  __device__ bool owns_rows() const { return rank() * kOwnedRows < plan_.tiles * kTileRows; }

  template <class Visit>
  __device__ void for_each_layer(const Visit& visit) {
    visit(biases_);
    visit(last_);
    if constexpr (kDeep) visit(second_);
    visit(first_);
  }

  template <int kMoments>
  __device__ void update(const StepRates<float>& rates) {
    for_each_layer([&](auto& layer) { layer.template update<kMoments>(task_, rates); });
  }

  // The last layer's biases are block 0's, and join its part of the logits. In the others they stay zero.
  __device__ BiasShare bias_share() const {
    const auto place = [](const Dense& layer, int panels, int unit) {
      return lane_g() < panels && unit < layer.pitch
                 ? layer.weights + layer.pitch * layer.depth + unit + 2 * lane_t()
                 : -1;
    };
    const int warp = thread_.warp;
    if (warp == kFirstBiasWarp) {
      return {kFirst,
              place(plan_.first, kFirst, first_unit_of(lane_g())),
              plan_.scratch + kFirstSlopes,
              kScratchStride,
              kTileBytes,
              1 / FirstLayer<kFirst>::operand_scale(plan_),
              control().first_biases};
    }
    if (warp == kSecondBiasWarp && kDeep) {
      return {kSecond,
              place(plan_.second, kSecond, first_unit_of(lane_g())),
              plan_.hidden_exchange + rank() * kTileBytes,
              kExchangeStride,
              kBlocks * kTileBytes,
              1,
              control().second_biases};
    }
    const int panel = warp - kLastBiasWarp;
    if (rank() == 0 && (panel == 0 || panel == 2) && panel < plan_.output_panels) {
      return {2,
              place(plan_.last, 2, (panel + lane_g()) * kPanel),
              plan_.scratch + kLogitSlopes + panel * kTileBytes,
              kScratchStride,
              kTileBytes,
              1,
              control().last_biases + panel * kPanel};
    }
    return {};
  }

  __device__ void start() {
    constexpr int kAfterBarriers = offsetof(Control, first_biases);
    for (int i = kAfterBarriers + threadIdx.x * 16; i < plan_.shared_bytes; i += kThreads * 16)
      cuda::store(at(i), cuda::Pack<std::uint8_t, 16>{});
    if (threadIdx.x == 0) {
      Control& c = control();
      for (cuda::Barrier* barrier : {&c.inputs_filled[0], &c.inputs_filled[1], &c.hidden_parts,
                                     &c.logit_parts, &c.logit_slopes, &c.hidden_slopes}) {
        barrier->init(1);
      }
    }
    __syncthreads();  // the barriers exist, and the zeros are under everything else
    for_each_layer([&](auto& layer) { layer.load(task_); });
    cuda::fence_proxy_async_shared();
    cuda::cluster_barrier();  // every block is ready to receive
  }

  // A block fetches 8 rows of each chunk. This is the sample in row g, for the two warps that need it.
  __device__ int sample_to_fetch(const Chunk& chunk) const {
    if (thread_.warp != kInputWarp && thread_.warp != kTargetWarp) return 0;
    return task_.samples.sample(min(chunk.first + own_row(), chunk.end - 1));
  }

  // Starts the rows on their way to all blocks.
  __device__ void fetch_inputs(const Chunk& chunk, int sample, int round) const {
    if (thread_.warp != kInputWarp || chunk.first == chunk.end) return;
    cuda::Barrier& filled = control().inputs_filled[round % 2];
    if (cuda::lane_index() == 0) filled.arrive_expecting((chunk.end - chunk.first) * plan_.row_bytes);
    if (lane_t() == 0 && chunk.first + own_row() < chunk.end) {
      cuda::tma_multicast(at(inputs(round) + own_row() * plan_.row_bytes),
                          task_.inputs + static_cast<std::size_t>(sample) * plan_.row_bytes, plan_.row_bytes,
                          filled, kAllBlocks);
    }
    __syncwarp();
  }

  __device__ void fetch_targets(const Chunk& chunk, int sample, int round) const {
    if (thread_.warp != kTargetWarp || chunk.first == chunk.end) return;
    const auto keep = [&](const auto& target) {
#pragma unroll
      for (int panel = 0; panel < kMostOutputs / kPanel; ++panel) {
        const int output = panel * kPanel + 2 * lane_t();
        if (panel < plan_.output_panels) *targets(round, panel) = {target(output), target(output + 1)};
      }
    };
    const Samples& all = task_.targets;
    if (all.labels != nullptr) {  // one load serves all outputs
      keep([label = all.labels[sample]](int output) { return static_cast<float>(output == label); });
    } else {
      keep([&](int output) { return all.target(sample, min(output, plan_.last.units - 1)); });
    }
  }

  __device__ void announce_exchanges() const {
    if (owns_rows()) control().logit_parts.arrive_expecting(plan_.output_panels * kBlocks * kMatrixBytes);
    control().logit_slopes.arrive_expecting(plan_.tiles * plan_.output_panels * kTileBytes);
    if constexpr (kDeep) {
      control().hidden_parts.arrive_expecting(plan_.tiles * kExchangeStride);
      control().hidden_slopes.arrive_expecting(plan_.tiles * kExchangeStride);
    }
  }

  // Phases 1 to 5.
  __device__ void find_slopes(int step, const Chunk& chunk, const Chunk& next) {
    const int batch_rows = chunk.batch_end - step * task_.batch_rows;
    const bool has_tile = thread_.warp < plan_.tiles;
    if (threadIdx.x == kThreads - 1) announce_exchanges();
    if (kDeep) cuda::cluster_arrive();  // done with the last chunk's exchanged gradients
    control().inputs_filled[round_ % 2].receive(round_ / 2);
    first_.forward(plan_, inputs(round_), first_parts());
    __syncthreads();  // all warps' parts are written, and the last update's weights and biases

    Hidden<kFirst> first;
    Hidden<kSecondOrOne> second;
    if (kDeep) cuda::cluster_wait();  // the second layer's parts may replace its gradients
    if (has_tile) forward_tile(first, second);
    cuda::cluster_arrive();  // done with the last chunk's samples, and with this one's parts

    // While the logits and their gradients travel, single warps have time for other jobs.
    if (threadIdx.x == kRatesWarp * cuda::kWarp) control().rates = task_.rates[step];
    const int sample = sample_to_fetch(next);
    fetch_targets(next, sample, round_ + 1);
    if (thread_.warp == kLossWarp && owns_rows()) {
      plan_.output_panels == 2 ? own_rows_loss<2>(chunk, batch_rows) : own_rows_loss<4>(chunk, batch_rows);
    }
    cuda::cluster_wait();  // TMA may bring the next samples, and the second layer's gradients
    if (!kDeep) fetch_inputs(next, sample, round_ + 1);
    control().logit_slopes.receive(round_);
    if (has_tile) backward_tile(first, second);
    if (kDeep && thread_.warp == kInputWarp) {
      control().hidden_slopes.await(round_);  // keeps out of the large exchanges' way
      fetch_inputs(next, sample, round_ + 1);
    }
    __syncthreads();  // every tile's values and gradients are written
  }

  // Phase 6. The barrier that ends it is in FirstLayer::forward.
  __device__ void add_gradients() {
    const int scratch = plan_.scratch;
    biases_.add_gradient(plan_.tiles, thread_);
    last_.add_gradient(plan_.tiles, scratch + kLogitSlopes, kScratchStride,
                       scratch + (kDeep ? kSecondValues : kFirstValues), kScratchStride);
    if constexpr (kDeep)
      second_.add_gradient(plan_.tiles, plan_.hidden_exchange, kExchangeStride, scratch + kFirstValues,
                           kScratchStride);
    first_.add_gradient(plan_, inputs(round_), scratch + kFirstSlopes, kScratchStride);
  }

  // Phases 1 to 3, for this warp's tile.
  __device__ void forward_tile(Hidden<kFirst>& first, Hidden<kSecondOrOne>& second) {
    const int tile = thread_.warp;
    const int own = plan_.scratch + tile * kScratchStride;
#pragma unroll
    for (int p = 0; p < kFirst; ++p) {
      first.activate(
          plan_.first, p,
          add_parts<kWarps>(first_parts() + tile * kPartsStride + p * kTileBytes, kFirst * kTileBytes),
          FirstLayer<kFirst>::sum_scale(plan_), control().first_biases);
    }
    if constexpr (kDeep) {
      const int parts = plan_.hidden_exchange + tile * kExchangeStride;
      second_.forward(first.values, nullptr, [&](int panel, Word upper, Word lower) {
        cuda::send(panel % kBlocks,
                   at(parts + (panel / kBlocks * kBlocks + rank()) * kTileBytes + cuda::lane_index() * 8),
                   {upper, lower}, control().hidden_parts);
      });
      control().hidden_parts.receive(round_);
#pragma unroll
      for (int p = 0; p < kSecond; ++p) {
        second.activate(plan_.second, p, add_parts<kBlocks>(parts + p * kBlocks * kTileBytes, kTileBytes), 1,
                        control().second_biases);
      }
    }
    last_.forward(
        kDeep ? second.values : first.values, control().last_biases, [&](int panel, Word upper, Word lower) {
          Word* place = &word_of(
              at(plan_.logit_parts + (panel / 2 * kBlocks + rank()) * kTileBytes + panel % 2 * kMatrixBytes));
          cuda::send(2 * tile, place, {upper}, control().logit_parts);
          cuda::send(2 * tile + 1, place, {lower}, control().logit_parts);
        });
    __syncwarp();  // every lane has read the parts that these overwrite
    first.store(at(own + kFirstValues));
    if constexpr (kDeep) second.store(at(own + kSecondValues));
  }

  // Phase 4. Lane (g, t) has row g, and in each panel the outputs 2t and 2t + 1.
  template <int kPanels>
  __device__ void own_rows_loss(const Chunk& chunk, int batch_rows) {
    constexpr int kValues = 2 * kPanels;
    const int position = chunk.first + own_row();
    const int outputs = plan_.last.units;
    const bool cross_entropy = task_.loss == Loss::kCrossEntropy;
    const float share = __fdividef(cross_entropy ? 1.0F : 2.0F,
                                   static_cast<float>(batch_rows * (cross_entropy ? 1 : outputs)));
    const auto output = [](int i) { return i / 2 * kPanel + 2 * lane_t() + i % 2; };
    const auto add = [](float a, float b) { return a + b; };
    float target[kValues];
#pragma unroll
    for (int i = 0; i < kValues; ++i) target[i] = (*targets(round_, i / 2))[i % 2];

    control().logit_parts.receive(round_);
    float logit[kValues];
#pragma unroll
    for (int p = 0; p < kPanels; p += 2) {
      Quad sums[2] = {};
#pragma unroll
      for (int block = 0; block < kBlocks; block += 2) {
        add_halves(sums[block / 2 % 2],
                   thread_.load_four(plan_.logit_parts + (p / 2 * kBlocks + block) * kTileBytes));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) logit[2 * p + i] = sums[0][i] + sums[1][i];
    }
    float largest = -INFINITY;
#pragma unroll
    for (int i = 0; i < kValues; ++i) largest = output(i) < outputs ? fmaxf(largest, logit[i]) : largest;
    largest = across_row(largest, [](float a, float b) { return fmaxf(a, b); });
    float exponential[kValues];
    float total = 0;
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      total += exponential[i] = output(i) < outputs ? __expf(logit[i] - largest) : 0.0F;
    total = across_row(total, add);
    const float inverse = __fdividef(1, total);
    const auto gradient_of = [&](int i) {
      const float prediction = cross_entropy ? exponential[i] * inverse : logit[i];
      return position < chunk.end && output(i) < outputs ? (prediction - target[i]) * share : 0.0F;
    };
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      broadcast(pack_pair(gradient_of(2 * p), gradient_of(2 * p + 1)),
                at(plan_.scratch + rank() / 2 * kScratchStride + kLogitSlopes + p * kTileBytes +
                   rank() % 2 * kMatrixBytes),
                control().logit_slopes);
    }

    // The score, while the gradients travel. `winner` is twice the first largest output, plus 1 if it is
    // right.
    float misses = 0;
    int winner = 2 * kMostOutputs;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      if (output(i) >= outputs) continue;
      misses +=
          cross_entropy ? target[i] * (largest - logit[i]) : (logit[i] - target[i]) * (logit[i] - target[i]);
      if (logit[i] == largest) winner = min(winner, 2 * output(i) + static_cast<int>(target[i] == 1));
    }
    misses = across_row(misses, add);
    winner = across_row(winner, [](int a, int b) { return min(a, b); });
    if (lane_t() == 0 && position < chunk.end) {
      task_.scores[position] = {cross_entropy ? misses + __logf(total) : __fdividef(misses, outputs),
                                static_cast<double>(winner % 2)};
    }
  }

  // Phase 5, for this warp's tile.
  __device__ void backward_tile(const Hidden<kFirst>& first, const Hidden<kSecondOrOne>& second) const {
    const int tile = thread_.warp;
    const int logit_slopes = plan_.scratch + tile * kScratchStride + kLogitSlopes;
    Quad dy[kFirst] = {};
    if constexpr (kDeep) {
      const int slopes = plan_.hidden_exchange + tile * kExchangeStride;
      Quad second_dy[kSecond] = {};
      last_.backward(logit_slopes, second_dy);
      const Hidden<kSecond> own = second.backward(plan_.second, second_dy, 1);
      // Sixteen copies of this much would crowd the links between the blocks. One trip through L2 is quicker.
      std::uint8_t* relay = task_.relay + (rank() * kWarps + tile) * 2 * kTileBytes;
      own.store(relay);
      cuda::fence_proxy_async_global();
      __syncwarp();  // every lane's part is in L2
      if (const int p = cuda::lane_index(); p < kSecond) {
        cuda::tma_multicast(at(slopes + (p * kBlocks + rank()) * kTileBytes), relay + p * kTileBytes,
                            kTileBytes, control().hidden_slopes, kAllBlocks);
      }
      control().hidden_slopes.receive(round_);
      second_.backward(slopes, dy);
    } else {
      last_.backward(logit_slopes, dy);
    }
    first.backward(plan_.first, dy, FirstLayer<kFirst>::operand_scale(plan_))
        .store(at(plan_.scratch + tile * kScratchStride + kFirstSlopes));
  }

  const Task& task_;
  const Plan& plan_;
  Thread thread_;
  FirstLayer<kFirst> first_;
  SplitLayer<kFirst, kBlocks * kSecondOrOne, 32> second_;
  SplitLayer<kLastInputs, kMostOutputs / kPanel, 40> last_;
  Biases biases_;
  int round_ = 0;  // chunks so far
};

template <int kFirst, int kSecond>
__global__ void NNL_CLUSTER_OF(kBlocks) __launch_bounds__(kThreads, 1)
    train_kernel([[maybe_unused]] const __grid_constant__ Task task) {
#ifdef NNL_HOPPER
  Block<kFirst, kSecond>(task).run();
#endif
}

// A block owns one sample. Real values become BF16, each 16 as the even eight and then the odd eight, which
// is how FirstLayer takes bytes apart.
__global__ void store_inputs_kernel(Samples samples, int row_bytes, std::uint8_t* inputs) {
  const std::size_t sample = blockIdx.x;
  std::uint8_t* row = inputs + sample * row_bytes;
  for (int i = threadIdx.x; i < samples.features; i += blockDim.x) {
    if (samples.bytes != nullptr) {
      row[i] = samples.bytes[sample * samples.features + i];
    } else {
      reinterpret_cast<Bf16*>(row)[i / 16 * 16 + i % 2 * 8 + i % 16 / 2] =
          Bf16(samples.floats[sample * samples.features + i]);
    }
  }
}

auto kernel_for(const Plan& plan) {
  constexpr void (*kKernels[2][3])(Task) = {{train_kernel<1, 0>, train_kernel<1, 1>, train_kernel<1, 2>},
                                            {train_kernel<2, 0>, train_kernel<2, 1>, train_kernel<2, 2>}};
  return kKernels[plan.first_panels - 1][plan.second_panels];
}

}  // namespace

void store_inputs(const Plan& plan, const Samples& samples, int count, std::uint8_t* inputs,
                  cudaStream_t stream) {
  cuda::launch({"store_inputs"}, store_inputs_kernel, {count, cuda::kBlock, stream}, samples, plan.row_bytes,
               inputs);
}

void train(const Task& task, cudaStream_t stream) {
  const auto weights = [](const Dense& layer) { return 1.0 * layer.depth * layer.pitch; };
  const Plan& plan = task.plan;
  // The first layer has no input gradient.
  const Work a_sample{"mlp_steps", 1.0 * plan.row_bytes,
                      4 * weights(plan.first) + 6 * (weights(plan.second) + weights(plan.last))};
  cuda::launch_cluster(a_sample.times(task.samples.rows), kernel_for(task.plan),
                       {kBlocks, kThreads, stream, static_cast<std::size_t>(task.plan.shared_bytes)}, task);
}

int clusters_at_once(const Plan& plan) {
  return cuda::clusters_at_once(kernel_for(plan),
                                {kBlocks, kThreads, nullptr, static_cast<std::size_t>(plan.shared_bytes)});
}

}  // namespace nnladder::v4::mlp
