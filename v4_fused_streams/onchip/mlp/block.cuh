// One block of the cluster: the phases that the top of kernel.cu lists, and the barriers between them.
//
// Before a block overwrites another's buffer, that one must have finished with it. For the logits and their
// gradients that is implied: the sender has since received something that left only afterwards. The other
// buffers need the cluster's barrier, whose two halves are placed so that the wait falls in idle time.
#pragma once

#include <cstddef>

#include "v4_fused_streams/onchip/mlp/biases.cuh"
#include "v4_fused_streams/onchip/mlp/first_layer.cuh"
#include "v4_fused_streams/onchip/mlp/loss.cuh"
#include "v4_fused_streams/onchip/mlp/split_layer.cuh"

namespace nnladder::v4::mlp {

// Jobs for single warps, spread so that none has two at the same time.
constexpr int kFirstBiasWarp = 1;
constexpr int kLastBiasWarp = 2;  // and, with more than 16 outputs, the one after the next
constexpr int kSecondBiasWarp = 3;
constexpr int kSettingsWarp = 4;
constexpr int kLossWarp = 5;
constexpr int kTargetWarp = 6;
constexpr int kInputWarp = 7;

// kFirst and kSecond: a block's panels in each hidden layer. From phase 2 to phase 5, a warp owns 16 rows.
template <class T, int kFirst, int kSecond>
class Block {
  static constexpr bool kDeep = kSecond > 0;
  static constexpr int kSecondOrOne = kDeep ? kSecond : 1;
  static constexpr int kLastInputs = kDeep ? kSecond : kFirst;

 public:
  __device__ explicit Block(const Task& task)
      : task_(task),
        plan_(task.plan),
        buffers_{task.plan},
        first_(thread_),
        second_(thread_, plan_.second, kBlocks * kSecond, {plan_.second_weights}),
        last_(thread_, plan_.last, plan_.output_panels, {plan_.last_weights}),
        biases_(bias_share()) {}

  // Inlined, or all of this object, weights and all, would move from registers to local memory.
  __device__ __forceinline__ void run() {
    start();
    Chunk chunk = Chunk::first_of(task_);
    const int sample = sample_to_fetch(chunk);
    bring_targets(chunk, sample, 0);
    bring_inputs(chunk, sample, 0);
    for (int step = 0; chunk.first < task_.samples.rows; ++round_) {
      const Chunk next = chunk.next(task_);
      forward_and_backward(step, chunk, next);
      add_weight_gradients();
      if (chunk.ends_batch()) {
        update();
        ++step;
      }
      chunk = next;
    }
    for_each_layer([&](auto& layer) { layer.store(task_); });
    cuda::cluster_barrier();  // no block leaves while another may still signal to it
  }

 private:
  struct Values {
    Hidden<T, kFirst> first;
    Hidden<T, kSecondOrOne> second;
  };

  // Phases 1 to 5.
  __device__ void forward_and_backward(int step, const Chunk& chunk, const Chunk& next) {
    const bool has_rows = thread_.warp < plan_.tiles;
    if (threadIdx.x == kThreads - 1) announce_exchanges();
    if (kDeep) cuda::cluster_arrive();  // done with the last chunk's exchanged gradients
    control().inputs_filled[round_ % 2].receive(round_ / 2);
    first_.forward(plan_, inputs_of(plan_, round_), buffers_.first_partials(round_));
    __syncthreads();  // all warps' partial sums are written, and the last update's weights and biases

    Values values;
    if (kDeep) cuda::cluster_wait();  // the second layer's partial sums may replace its gradients
    if (has_rows) {
      finish_first_layer(values);
      if constexpr (kDeep) exchange_second_layer(values);
      send_logits(values);
      keep(values);
    }
    cuda::cluster_arrive();  // done with the last chunk's samples, and with this one's partial sums

    // While the logits and their gradients travel, single warps have time for other jobs.
    if (threadIdx.x == kSettingsWarp * cuda::kWarp) control().settings = task_.settings[step];
    const int sample = sample_to_fetch(next);
    bring_targets(next, sample, round_ + 1);
    if (thread_.warp == kLossWarp && owns_rows())
      plan_.output_panels == 2 ? loss<2>(chunk, step) : loss<4>(chunk, step);
    cuda::cluster_wait();  // TMA may bring the next samples, and the second layer's gradients
    if (!kDeep) bring_inputs(next, sample, round_ + 1);

    control().logit_gradients.receive(round_);
    if (has_rows) backward(values);
    if (kDeep && thread_.warp == kInputWarp) {
      control().second_gradients.await(round_);  // keeps out of the large exchanges' way
      bring_inputs(next, sample, round_ + 1);
    }
    __syncthreads();  // all rows' values and gradients are written
  }

  // The end of phase 1.
  __device__ void finish_first_layer(Values& values) const {
    const PartialTile partials = buffers_.first_partials(round_)[thread_.warp];
#pragma unroll
    for (int p = 0; p < kFirst; ++p)
      values.first.activate(plan_.first, p, add_partials<T, kWarps>(partials + p, kFirst),
                            ByteScales<T>{plan_}.of_partials(), control().first_biases);
  }

  // Phase 2.
  __device__ void exchange_second_layer(Values& values) const {
    const PartialTile partials = buffers_.second_partials()[thread_.warp];
    second_.forward(values.first.values, nullptr, [&](int panel, const PackedTile& sums) {
      const PartialTile place = partials + (panel / kBlocks * kBlocks + rank());
      cuda::send(panel % kBlocks, &place.own(), {sums.upper, sums.lower}, control().second_partials);
    });
    control().second_partials.receive(round_);
#pragma unroll
    for (int p = 0; p < kSecond; ++p)
      values.second.activate(plan_.second, p, add_partials<T, kBlocks>(partials + p * kBlocks, 1), 1,
                             control().second_biases);
  }

  // Phase 3. A warp's 16 rows belong to two blocks.
  __device__ void send_logits(const Values& values) const {
    const FragmentA& x = kDeep ? values.second.values : values.first.values;
    last_.forward(x, control().last_biases, [&](int panel, const PackedTile& sums) {
      Word* place = &word_of(logit_partials(plan_, panel / 2, rank()).piece(panel % 2));
      cuda::send(2 * thread_.warp, place, {sums.upper}, control().logit_partials);
      cuda::send(2 * thread_.warp + 1, place, {sums.lower}, control().logit_partials);
    });
  }

  // For the weight gradients, which sum over all warps' rows.
  __device__ void keep(const Values& values) const {
    __syncwarp();  // every lane has read the partial sums that these overwrite
    values.first.store(buffers_.first_values()[thread_.warp]);
    if constexpr (kDeep) values.second.store(buffers_.second_values()[thread_.warp]);
  }

  // Phase 4.
  template <int kOutputPanels>
  __device__ void loss(const Chunk& chunk, int step) const {
    const int batch_rows = chunk.batch_end - step * task_.batch_rows;
    OwnRowsLoss<T, kOutputPanels> rows(task_, chunk, batch_rows, task_.settings[step].scale<T>(), round_);
    control().logit_partials.receive(round_);
    rows.add_up_logits(thread_);
    rows.softmax();
    rows.broadcast_gradients(buffers_.logit_gradients());
    rows.write_score();  // while those travel
  }

  // Phase 5.
  __device__ void backward(const Values& values) const {
    const SharedTile logit_gradients = buffers_.logit_gradients()[thread_.warp];
    Accumulator dy[kFirst] = {};
    if constexpr (kDeep) {
      Accumulator second_dy[kSecond] = {};
      last_.backward(logit_gradients, second_dy);
      share_second_gradients(values.second.backward(plan_.second, second_dy, 1));
      second_.backward(buffers_.second_gradients()[thread_.warp], dy);
    } else {
      last_.backward(logit_gradients, dy);
    }
    values.first.backward(plan_.first, dy, ByteScales<T>{plan_}.operand())
        .store(buffers_.first_gradients()[thread_.warp]);
  }

  // Sixteen copies of this much would crowd the links between the blocks. One trip through L2 is quicker.
  __device__ void share_second_gradients(const Hidden<T, kSecondOrOne>& own) const {
    std::uint8_t* relay = task_.relay + (rank() * kWarps + thread_.warp) * 2 * kTileBytes;
    own.store(relay);
    cuda::fence_proxy_async_global();
    __syncwarp();  // every lane's part is in L2
    if (const int p = cuda::lane_index(); p < kSecond) {
      const SharedTile place = buffers_.second_gradients()[thread_.warp] + (p * kBlocks + rank());
      cuda::tma_multicast(place.piece(0), relay + p * kTileBytes, kTileBytes, control().second_gradients,
                          kAllBlocks);
    }
    control().second_gradients.receive(round_);
  }

  // Phase 6. The barrier that ends it is in FirstLayer::forward.
  __device__ void add_weight_gradients() {
    biases_.add_gradient(plan_.tiles, thread_);
    last_.add_gradient(plan_.tiles, buffers_.logit_gradients(),
                       kDeep ? buffers_.second_values() : buffers_.first_values());
    if constexpr (kDeep)
      second_.add_gradient(plan_.tiles, buffers_.second_gradients(), buffers_.first_values());
    first_.add_gradient(plan_, inputs_of(plan_, round_), buffers_.first_gradients());
  }

  __device__ __forceinline__ void update() {
    const StepSettings settings = control().settings;
    const int moments = task_.rule.moments;
    moments == 0 ? update<0>(settings) : (moments == 1 ? update<1>(settings) : update<2>(settings));
  }

  template <int kMoments>
  __device__ void update(const StepSettings& settings) {
    for_each_layer([&](auto& layer) { layer.template update<kMoments>(task_, settings); });
  }

  template <class Visit>
  __device__ void for_each_layer(const Visit& visit) {
    visit(biases_);
    visit(last_);
    if constexpr (kDeep) visit(second_);
    visit(first_);
  }

  __device__ void start() {
    constexpr int kAfterBarriers = offsetof(Control, first_biases);
    for (int i = kAfterBarriers + threadIdx.x * 16; i < plan_.shared_bytes; i += kThreads * 16)
      cuda::store(at(i), cuda::Pack<std::uint8_t, 16>{});
    if (threadIdx.x == 0) {
      Control& c = control();
      for (cuda::Barrier* barrier : {&c.inputs_filled[0], &c.inputs_filled[1], &c.second_partials,
                                     &c.logit_partials, &c.logit_gradients, &c.second_gradients}) {
        barrier->init(1);
      }
    }
    __syncthreads();  // the barriers exist, and the zeros are under everything else
    for_each_layer([&](auto& layer) { layer.load(task_); });
    cuda::fence_proxy_async_shared();
    cuda::cluster_barrier();  // every block is ready to receive
  }

  // Tells each barrier how many bytes this round will bring.
  __device__ void announce_exchanges() const {
    if (owns_rows()) control().logit_partials.arrive_expecting(plan_.output_panels * kBlocks * kPieceBytes);
    control().logit_gradients.arrive_expecting(plan_.tiles * plan_.output_panels * kTileBytes);
    if constexpr (kDeep) {
      control().second_partials.arrive_expecting(plan_.tiles * buffers_.kExchangeStride);
      control().second_gradients.arrive_expecting(plan_.tiles * buffers_.kExchangeStride);
    }
  }

  __device__ bool owns_rows() const { return rank() * kOwnedRows < plan_.tiles * kTileRows; }

  // The shuffle takes a while, so only the two warps that need it ask.
  __device__ int sample_to_fetch(const Chunk& chunk) const {
    return thread_.warp == kInputWarp || thread_.warp == kTargetWarp ? chunk.own_sample(task_) : 0;
  }
  __device__ void bring_inputs(const Chunk& chunk, int sample, int round) const {
    if (thread_.warp == kInputWarp && !chunk.is_empty()) fetch_inputs(task_, chunk, sample, round);
  }
  __device__ void bring_targets(const Chunk& chunk, int sample, int round) const {
    if (thread_.warp == kTargetWarp && !chunk.is_empty()) fetch_targets(task_, sample, round);
  }

  // The last layer's biases are block 0's, and join its partial logits. In the others they stay zero.
  __device__ BiasShare bias_share() const {
    const int warp = thread_.warp;
    if (warp == kFirstBiasWarp) {
      return {kFirst,
              BiasShare::place_in(plan_.first, kFirst, first_unit_of(lane_g())),
              buffers_.first_gradients(),
              1,
              1 / ByteScales<T>{plan_}.operand(),
              control().first_biases};
    }
    if (warp == kSecondBiasWarp && kDeep) {
      return {kSecond,
              BiasShare::place_in(plan_.second, kSecond, first_unit_of(lane_g())),
              buffers_.second_gradients().from(rank()),
              kBlocks,
              1,
              control().second_biases};
    }
    const int panel = warp - kLastBiasWarp;
    if (rank() == 0 && (panel == 0 || panel == 2) && panel < plan_.output_panels) {
      return {2,
              BiasShare::place_in(plan_.last, 2, (panel + lane_g()) * kPanel),
              buffers_.logit_gradients().from(panel),
              1,
              1,
              control().last_biases + panel * kPanel};
    }
    return {};
  }

  const Task& task_;
  const Plan& plan_;
  Buffers<kFirst, kSecond> buffers_;
  Thread thread_;
  FirstLayer<T, kFirst> first_;
  SplitLayer<T, kFirst, kBlocks * kSecondOrOne, kSecondLayerSlot> second_;
  SplitLayer<T, kLastInputs, kMostOutputs / kPanel, kLastLayerSlot> last_;
  Biases<T> biases_;
  int round_ = 0;  // chunks so far
};

}  // namespace nnladder::v4::mlp
