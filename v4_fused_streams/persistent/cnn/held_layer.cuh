// A dense layer on a team's rows, with its weights, inputs and outputs in shared memory. A warp takes 16
// columns of the result at a time.
#pragma once

#include "v4_fused_streams/conv/resident/loads.cuh"
#include "v4_fused_streams/persistent/cnn/exchange.cuh"

namespace nnladder::v4::cnn {

// Values that several warps or blocks have each summed a part of, as [part][row][column].
struct PartialSums {
  const float* first_row;
  int pitch;
  int parts;
  int part_size;

  __device__ float at(int row, int column) const {
    return sum_of<1, 4>(first_row + (row * pitch + column), parts, part_size)[0];
  }
  // Of other blocks, as soon as they have sent them.
  __device__ Pack<float, kAlignment> await(int row, int column) const {
    return StepTag().await_sum<kAlignment, 2>(first_row + (row * pitch + column), parts, part_size);
  }
};

template <class Cores, class T = Cores::Value>
class HeldLayer {
  using Sums = Pack<Accumulator, 2>;

 public:
  __device__ HeldLayer(const Task<T>& task, int l, const Member& member)
      : layer_(task.dense[l]), in_(task.values[l]), out_(task.values[l + 1]), member_(member) {}

  // These two are the work of the block's upper half, which has fewer pixels of a convolution than the lower.
  __device__ void start_loading_weights(int first_input) const {
    start_loading(layer_.held, out_.held.columns(), {layer_.weights, out_.pitch, in_.pitch}, first_input);
  }
  __device__ void start_loading_inputs(int first_input) const {
    start_loading(in_.held, member_.count, {in_.values + member_.first * in_.pitch, member_.count, in_.pitch},
                  first_input);
  }

  __device__ void forward(const StepSettings* settings) const {
#pragma unroll 1
    for (int first = member_.warp * kTile; first < out_.held.columns(); first += kWarps * kTile) {
      const Pair biases[2] = {biases_at<2>(first + 2 * lane_t()), biases_at<2>(first + 8 + 2 * lane_t())};
      const Sums sums = outputs(first, 0, in_.held.columns() / kTile);
#pragma unroll 1
      for (int half = 0; half < 2 && 8 * half + lane_g() < member_.count; ++half) {
#pragma unroll
        for (int panel = 0; panel < 2; ++panel) {
          Pair sum = half == 0 ? sums[panel].row(0) : sums[panel].row(1);
          activate_into(8 * half + lane_g(), first + 8 * panel + 2 * lane_t(), sum += biases[panel],
                        settings);
        }
      }
    }
  }

  // In its place, where other blocks multiply. The last layer's sums become what logit_sums() finds.
  __device__ void finish_forward(const PartialSums& sums, const Teams& teams, bool is_last,
                                 const StepSettings* settings) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < member_.count * out_.held.chunks.value(); i += kThreads) {
      const auto [row, chunk] = out_.held.chunks.divide(i);
      const int unit = chunk * kAlignment;
      Pack<float, kAlignment> sum = biases_at<kAlignment>(is_last ? out_.pitch : unit);
      if (unit < out_.pitch) sum += sums.await(row, unit);
      is_last ? store(&conv::shared<float>(teams.logit_sums) + i * kAlignment, sum)
              : activate_into(row, unit, sum, settings);
    }
  }

  // The last layer has a tile or two, so its warps split k. They leave what logit_sums() finds.
  __device__ void forward_in_parts(const Teams& teams) const {
    const int tile_bits = out_.held.columns() / kTile - 1;
    const int part = member_.warp >> tile_bits;
    if (part >= teams.logit_parts) return;
    const int first = (member_.warp & tile_bits) * kTile;
    const int first_step = part * teams.logit_steps;
    const Sums sums =
        outputs(first, first_step, min(teams.logit_steps, in_.held.columns() / kTile - first_step));
    float* own = &conv::shared<float>(teams.logit_sums) + part * teams.rows * out_.held.columns() + first;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = i / 2 * 8 + lane_g();
      if (row < member_.count)
        store(own + row * out_.held.columns() + i % 2 * 8 + 2 * lane_t(), sums[i % 2].row(i / 2));
    }
  }
  __device__ PartialSums logit_sums(const Teams& teams) const {
    return {&conv::shared<float>(teams.logit_sums), out_.held.columns(), teams.logit_parts,
            teams.rows * out_.held.columns()};
  }

  // The held inputs are those from `first_input` on. Their gradients up to `end` also go to global memory.
  __device__ void backward(int first_input, int end) const {
    const int columns = in_.held.columns();
    if (member_.warp * kTile >= columns) return;
    const int lane = lane_index();
    const int gradients = own_row(out_.held, 0);
    const int weights = layer_.held.at(lane % 16, lane / 16 * 8);
    const int inputs = own_row(in_.held, 0);
    const int results = in_.held.at(lane_g(), 2 * lane_t());
    const int lower_results = 8 * in_.held.row_bytes();
    T* global = in_.gradients + ((member_.first + lane_g()) * in_.pitch + first_input + 2 * lane_t());
    with_activation(conv::known<Cores>(in_.activation), [&, gain = in_.gain](Activation activation) {
#pragma unroll 1
      for (int first = member_.warp * kTile; first < columns; first += kWarps * kTile) {
        const FragmentA y =
            load_a(member_.base + inputs + first * sizeof(T)).with_corners_swapped();  // as the sums lie
        const Sums sums = multiply<true>(gradients, weights + first * sizeof(T),
                                         kTile * layer_.held.row_bytes(), out_.held.columns() / kTile);
        __syncwarp();  // y is read
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          if (8 * half + lane_g() >= member_.count) break;
          T* own = global + (8 * half * in_.pitch + first);
#pragma unroll
          for (int panel = 0; panel < 2; ++panel) {
            const Pair values = to_pair<T>(half == 0 ? y.side(panel).upper : y.side(panel).lower);
            Pair dz = sums[panel].row(half);
#pragma unroll
            for (int j = 0; j < 2; ++j) dz[j] *= gain * derivative(activation, values[j]);
            conv::shared(results + half * lower_results + (first + 8 * panel) * sizeof(T)) = to_word<T>(dz);
            if (first_input + first + 8 * panel < end)
              cuda::store_relaxed<1>(own + 8 * panel, {to_word<T>(dz)});
          }
        }
      }
    });
  }

 private:
  __device__ void start_loading(const Held& held, int rows, const Matrix<T>& matrix, int first_column) const {
    conv::start_loading<typename Cores::Copy, kHalfThreads>(
        {held.offset, held.row_bytes(), rows, held.chunks}, matrix, first_column);
  }

  // What this lane addresses of the team's rows, with the upper two pieces first. Rows beyond the last repeat
  // it.
  __device__ int own_row(const Held& held, int column) const {
    const int lane = lane_index();
    return held.at(min(lane % 8 + lane / 16 * 8, member_.count - 1), column + lane / 8 % 2 * 8);
  }

  template <bool kTransposed>
  __device__ Sums multiply(int rows, int weights, int weights_step, int steps) const {
    Sums sums{};
    const auto add_all = [&](const auto& load_rows) {
#pragma unroll 4
      for (int step = 0; step < steps; ++step) {
        const FragmentA a = load_rows(member_.base + rows + step * kTile * sizeof(T));
        const FragmentBPair b =
            as_b_pair(load_pieces<kTransposed>(member_.base + weights + step * weights_step));
        conv::mma_on<Cores>(sums[0], a, b[0]);
        conv::mma_on<Cores>(sums[1], a, b[1]);
      }
    };
    if (member_.count > kTile / 2) {
      add_all([](RowAddress row) { return load_a(row).with_corners_swapped(); });
    } else {
      add_all([](RowAddress row) {
        const FragmentB upper = load_two_pieces<false>(row);
        return FragmentA{{upper.left, 0}, {upper.right, 0}};
      });
    }
    return sums;
  }

  __device__ Sums outputs(int first_unit, int first_step, int steps) const {
    const int lane = lane_index();
    const int k = first_step * kTile;
    return multiply<false>(own_row(in_.held, k),
                           layer_.held.at(first_unit + lane % 8 + lane / 16 * 8, k + lane / 8 % 2 * 8),
                           kTile * sizeof(T), steps);
  }

  template <int kSize>
  __device__ Pack<float, kSize> biases_at(int unit) const {
    return unit < out_.pitch ? load<kSize>(layer_.biases + unit) : Pack<float, kSize>{};
  }

  // Dropout stands behind ReLU, so the way back needs no mask: see Group::dropout.
  template <int kSize>
  __device__ void activate_into(int row, int unit, const Pack<float, kSize>& sums,
                                const StepSettings* settings) const {
    auto y = activate_pack(Activation::kRelu, sums, unit, out_.channels).template as<T>();
    if (conv::known<Cores>(out_.activation) != Activation::kRelu) [[unlikely]]
      y = activate_pack(out_.activation, sums, unit, out_.channels).template as<T>();
    const int in_batch = member_.first + row;
    if (out_.dropout.drops_any()) [[unlikely]] {
      auto kept = y.template as<float>();
#pragma unroll
      for (int j = 0; j < kSize; ++j)
        kept[j] *=
            out_.dropout.template factor<float>(settings->dropout_key, in_batch * out_.channels + unit + j);
      y = kept.template as<T>();
    }
    store(&conv::shared<T>(out_.held.at(row, unit)), y);
    if (member_.writes() && unit < out_.pitch) store(out_.values + (in_batch * out_.pitch + unit), y);
  }

  const Dense<T>& layer_;
  const Values<T>& in_;
  const Values<T>& out_;
  const Member& member_;
};

}  // namespace nnladder::v4::cnn
