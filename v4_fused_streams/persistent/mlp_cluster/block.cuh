// One block of the cluster: the phases that the top of kernel.cu lists, and the barriers between them.
//
// Before a block overwrites another's buffer, that one must have finished with it. For the logits and their
// gradients that is implied: the sender has since received something that left only afterwards. The other
// buffers need the cluster's barrier, whose two halves are placed so that the wait falls in idle time.
#pragma once

#include <cstddef>

#include "v4_fused_streams/persistent/mlp_cluster/biases.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/fetch.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/first_layer.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/hidden.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/split_layer.cuh"

namespace nnladder::v4::cluster {

// Jobs for single warps, spread so that none has two at the same time.
constexpr int kFirstBiasWarp = 1;
constexpr int kLastBiasWarp = 2;  // and, with more than 16 outputs, the one after the next
constexpr int kSecondBiasWarp = 3;
constexpr int kSettingsWarp = 4;
// These three are for a block's last role. With two roles, the warps four before them serve the first.
constexpr int kLossWarp = 5;
constexpr int kTargetWarp = 6;
constexpr int kInputWarp = 7;

// kFirst and kSecond: a block's panels in each hidden layer. From phase 2 to phase 5, a warp owns 16 rows.
// With kRoles = 2 there are half as many blocks, and each does the work of two, in the same order.
template <class T, int kFirst, int kSecond, int kRoles>
class Block {
  static_assert(kRoles == 1 || (kRoles == kFirst && kSecond == 0));
  static constexpr int kRanks = kBlocks / kRoles;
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
    Rows rows = Rows::from(task_, 0, role());
    const int sample = sample_to_fetch(rows);
    bring_targets(rows, sample, 0);
    bring_inputs(rows, sample, 0);
    for (; !rows.is_empty(); ++step_) {
      const Rows next = Rows::from(task_, rows.end, role());
      forward_and_backward(rows, next);
      add_weight_gradients();
      const StepSettings settings = control().settings;
      for_each_layer([&](auto& layer) { layer.update(task_, settings); });
      rows = next;
    }
    for_each_layer([&](auto& layer) { layer.store(task_); });
    cuda::cluster_barrier();  // no block leaves while another may still signal to it
  }

 private:
  struct Values {
    Tile<16, kFirst * kPanel> first{};
    Tile<16, kSecondOrOne * kPanel> second{};
  };

  // Phases 1 to 5.
  __device__ void forward_and_backward(const Rows& rows, const Rows& next) {
    const bool has_rows = thread_.warp < plan_.tiles;
    if (threadIdx.x == kThreads - 1) announce_exchanges();
    if (kDeep) cuda::cluster_arrive();  // done with the last step's exchanged gradients
    control().inputs_filled[step_ % 2].receive(step_ / 2);
    first_.forward(plan_, inputs_of(plan_, step_), buffers_.first_partials(step_));
    __syncthreads();  // all warps' partial sums are written, and the last update's weights and biases

    Values values;
    if (kDeep) cuda::cluster_wait();  // the second layer's partial sums may replace its gradients
    if (has_rows) {
      finish_first_layer(values);
      if constexpr (kDeep) exchange_second_layer(values);
      send_logits(values);
      keep(values);
    }
    cuda::cluster_arrive();  // done with the last step's samples, and with this one's partial sums

    // While the logits and their gradients travel, single warps have time for other jobs.
    if (threadIdx.x == kSettingsWarp * cuda::kWarp) control().settings = task_.settings[step_];
    const int sample = sample_to_fetch(next);
    bring_targets(next, sample, step_ + 1);
    if (kRoles == 2) decay_momentum();  // while the logits travel
    if (is_warp(kLossWarp) && owns_rows()) plan_.output_panels == 2 ? loss<2>(rows) : loss<4>(rows);
    if (kRoles == 1) decay_momentum();  // while their gradients do
    cuda::cluster_wait();               // TMA may bring the next samples, and the second layer's gradients
    if (!kDeep) bring_inputs(next, sample, step_ + 1);

    control().logit_gradients.receive(step_);
    if (has_rows) backward(values);
    if (kDeep && thread_.warp == kInputWarp) {
      control().second_gradients.await(step_);  // keeps out of the large exchanges' way
      bring_inputs(next, sample, step_ + 1);
    }
    __syncthreads();  // all rows' values and gradients are written
  }

  // The end of phase 1.
  __device__ void finish_first_layer(Values& values) const {
    const Spot partials = buffers_.first_partials(step_)[thread_.warp];
    values.first = finish_hidden<T, kFirst, kWarps>(
        plan_.first, [&](int panel, int warp) { return partials + (warp * kFirst + panel); },
        ByteScales<T>{plan_}.of_partials(), control().first_biases);
  }

  // Phase 2.
  __device__ void exchange_second_layer(Values& values) const {
    const Spot partials = buffers_.second_partials()[thread_.warp];
    const auto spot_of = [&](int own_panel, int sender) { return partials + (own_panel * kBlocks + sender); };
    second_.forward(part<16, 16>(values.first), nullptr, [&](int panel, const Tile<16, 8>& sums) {
      send(panel % kBlocks, spot_of(panel / kBlocks, rank()).partial(), sums, control().second_partials);
    });
    control().second_partials.receive(step_);
    values.second = finish_hidden<T, kSecond, kBlocks>(plan_.second, spot_of, 1, control().second_biases);
  }

  // Phase 3. A warp's 16 rows have two owners.
  __device__ void send_logits(const Values& values) const {
    const Tile<> both = kDeep ? part<16, 16>(values.second) : part<16, 16>(values.first);
    unrolled<kRoles>([&](int role) {
      const Tile<> x = tile_of<16, 16>(
          [&](int down, int panel) { return kRoles == 1 || panel == role ? both(down, panel) : 0; });
      last_.forward(x, role == 0 ? control().last_biases : nullptr, [&](int panel, const Tile<16, 8>& sums) {
        unrolled<2>([&](int half) {
          const Spot spot = logit_partials(plan_, half % kRoles, panel / 2, role * kRanks + rank());
          send((2 * thread_.warp + half) / kRoles, spot.pieces()[panel % 2], part<8, 8>(sums, half),
               control().logit_partials);
        });
      });
    });
  }

  // For the weight gradients, which sum over all warps' rows.
  __device__ void keep(const Values& values) const {
    __syncwarp();  // the whole warp has read the partial sums that these overwrite
    store_panels(buffers_.first_values()[thread_.warp].pieces(), values.first);
    if constexpr (kDeep) store_panels(buffers_.second_values()[thread_.warp].pieces(), values.second);
  }

  // Phase 4, by one warp. The gradients go into this block's 8 rows of every block's buffer.
  template <int kPanels>
  __device__ void loss(const Rows& batch) const {
    using Row = RowOfTile<kPanels * kPanel>;
    const auto [in_block, owner] = batch.role;
    const auto* targets = targets_of(plan_, in_block, step_);
    RowLoss<Row> loss(task_.loss, plan_.last.units,
                      Row::make([&](int i, int) { return targets[i / 2].load()[i % 2]; }), {},
                      batch.end - batch.first, task_.settings[step_].scale<T>());
    control().logit_partials.receive(step_);
    Sums<16, 8> pairs[kPanels / 2];  // a pair of panels lies one above the other
    unrolled<kPanels / 2>([&](int pair) {
      pairs[pair] = add_up<T, kBlocks>(
          [&](int sender) { return thread_.load(logit_partials(plan_, in_block, pair, sender)); });
    });
    const auto logits = same_bits<typename Row::Values>(pairs);
    loss.softmax(logits);
    const auto exact = Row::make([&](int i, int output) { return loss.gradient(logits, i, output); });
    const Word kept = batch.has_own_row() ? ~0U : 0;
    const auto gradients = map(same_bits<Sums<8, kPanels * kPanel>>(exact),
                               [&](const Pair& pair) { return to_word<T>(pair) & kept; });
    unrolled<kPanels>([&](int p) {
      broadcast<kRanks>((buffers_.logit_gradients()[owner / 2] + p).pieces()[owner % 2],
                        part<8, 8>(gradients, 0, p), control().logit_gradients);
    });
    // While those travel.
    loss.write_score(logits, batch.has_own_row() ? task_.scores + batch.first + batch.own_row() : nullptr);
  }

  // Phase 5.
  __device__ void backward(const Values& values) const {
    const auto from_logits = last_.backward(buffers_.logit_gradients()[thread_.warp]);
    Sums<16, kFirst * kPanel> dy;
    if constexpr (kDeep) {
      share_second_gradients(pass_back<T>(plan_.second, from_logits, values.second));
      dy = second_.backward(buffers_.second_gradients()[thread_.warp]);
    } else {
      dy = from_logits;
    }
    store_panels(buffers_.first_gradients()[thread_.warp].pieces(),
                 pass_back<T>(plan_.first, dy * ByteScales<T>{plan_}.operand(), values.first));
  }

  // Sixteen copies of this much would crowd the links between the blocks. One trip through L2 is quicker.
  __device__ void share_second_gradients(const Tile<16, kSecondOrOne * kPanel>& own) const {
    std::uint8_t* relay = task_.relay + (rank() * kWarps + thread_.warp) * 2 * kTileBytes;
    store_panels(reinterpret_cast<Piece*>(relay), own);
    cuda::fence_proxy_async_global();
    __syncwarp();  // the whole tile is in L2
    one_each(kSecond, [&](int p) {
      const Spot spot = buffers_.second_gradients()[thread_.warp] + (p * kBlocks + rank());
      multicast<kBlocks>(spot.pieces(), relay + p * kTileBytes, kTileBytes, control().second_gradients);
    });
    control().second_gradients.receive(step_);
  }

  // Phase 6. The barrier that ends it is in FirstLayer::forward.
  __device__ void add_weight_gradients() {
    biases_.add_gradient(plan_.tiles, thread_);
    last_.add_gradient(plan_.tiles, buffers_.logit_gradients(),
                       kDeep ? buffers_.second_values() : buffers_.first_values());
    if constexpr (kDeep)
      second_.add_gradient(plan_.tiles, buffers_.second_gradients(), buffers_.first_values());
    first_.add_gradient(plan_, inputs_of(plan_, step_), buffers_.first_gradients());
  }

  __device__ void decay_momentum() {
    const float kept = task_.momentum * task_.settings[step_].scale<T>();
    for_each_layer([&](auto& layer) { layer.begin_step(task_, kept); });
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
      store(&shared(i), Pack<Word, 4>{});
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

  // Tells each barrier how many bytes this step will bring.
  __device__ void announce_exchanges() const {
    if (owns_rows())
      control().logit_partials.arrive_expecting(kRoles * plan_.output_panels * kBlocks * kPieceBytes);
    control().logit_gradients.arrive_expecting(plan_.tiles * plan_.output_panels * kTileBytes);
    if constexpr (kDeep) {
      control().second_partials.arrive_expecting(plan_.tiles * buffers_.kExchangeStride);
      control().second_gradients.arrive_expecting(plan_.tiles * buffers_.kExchangeStride);
    }
  }

  __device__ bool is_warp(int job) const {
    return kRoles == 1 ? thread_.warp == job : thread_.warp % 4 == job % 4;
  }
  __device__ Role role() const {
    const int index = kRoles == 1 ? 0 : thread_.warp / 4;
    return {index, kRoles * rank() + index};
  }
  __device__ bool owns_rows() const { return kRoles * rank() * kOwnedRows < plan_.tiles * kTileRows; }

  // The shuffle takes a while, so only the two warps that need it ask.
  __device__ int sample_to_fetch(const Rows& rows) const {
    return is_warp(kInputWarp) || is_warp(kTargetWarp) ? rows.own_sample(task_) : 0;
  }
  __device__ void bring_inputs(const Rows& rows, int sample, int step) const {
    if (is_warp(kInputWarp) && !rows.is_empty()) fetch_inputs<kRanks>(task_, rows, sample, step);
  }
  __device__ void bring_targets(const Rows& rows, int sample, int step) const {
    if (is_warp(kTargetWarp) && !rows.is_empty()) fetch_targets(task_, rows.role, sample, step);
  }

  // The last layer's biases are block 0's, and join its partial logits. In the others they stay zero.
  __device__ BiasShare bias_share() const {
    const int warp = thread_.warp;
    if (warp == kFirstBiasWarp) {
      return {kFirst,
              BiasShare::offset_in(plan_.first, kFirst, first_unit_of(own_row())),
              buffers_.first_gradients(),
              1,
              1 / ByteScales<T>{plan_}.operand(),
              control().first_biases};
    }
    if (warp == kSecondBiasWarp && kDeep) {
      return {kSecond,
              BiasShare::offset_in(plan_.second, kSecond, first_unit_of(own_row())),
              buffers_.second_gradients().from(rank()),
              kBlocks,
              1,
              control().second_biases};
    }
    const int panel = warp - kLastBiasWarp;
    if (rank() == 0 && (panel == 0 || panel == 2) && panel < plan_.output_panels) {
      return {2,
              BiasShare::offset_in(plan_.last, 2, (panel + own_row()) * kPanel),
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
  SplitLayer<T, kFirst, kBlocks * kSecondOrOne> second_;
  SplitLayer<T, kLastInputs, kMostOutputs / kPanel> last_;
  Biases<T> biases_;
  int step_ = 0;  // of this launch
};

}  // namespace nnladder::v4::cluster
