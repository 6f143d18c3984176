// Some of a batch's rows, from the table through the layers and back. No row needs another, so a block takes
// its own all the way without an exchange. The weights come straight from L2, in the tensor cores' layout.
#pragma once

#include "v4_fused_streams/persistent/ensemble/block.cuh"

namespace nnladder::v4::ensemble {

template <class Cores, class T = Cores::Value>
class RowPass {
 public:
  // `count` rows of a batch of `batch_rows`, from `first` on.
  __device__ __forceinline__ RowPass(const Sheet& sheet, int first, int count, int batch_rows)
      : sheet_(sheet), first_(first), count_(count), rows_(round_up(count, kSide)), batch_rows_(batch_rows) {}

  // The batch's row i is the table's order[i], or without an order its row i. Padding repeats the last.
  __device__ __forceinline__ void gather(const Rows& table, const int* order, double weight_unit) const {
    const auto row_of = [&](int row) {
      const int i = first_ + min(row, count_ - 1);
      return order != nullptr ? global(order)[i] : i;
    };
    using Bytes = Pack<Word, 4>;
    constexpr int kSharers = 4;  // threads that copy one row
    const int chunks = member().plan.layers[0].depth / 8;
    const int sharers = rows_ * kSharers * 4 <= kThreads ? kSharers * 4 : kSharers;
    for (int row = thread_in_block() / sharers; row < rows_; row += kThreads / sharers) {
      const int sample = row_of(row);
      const int own = thread_in_block() % sharers;
      const auto* from =
          reinterpret_cast<const Bytes*>(global(table.inputs)) + std::int64_t{sample} * chunks + own;
      const int key = table.targets.key(sample);
      const float weight =
          table.weights != nullptr ? static_cast<float>(table.weights[sample] * weight_unit) : 1;
      in_flights<4>(
          ceil_div(chunks - own, sharers), [&](int i) { return from[i * sharers]; },
          [&](int i, const Bytes& bytes) { sheet_.at<Bytes>({row, 8 * (own + i * sharers)}) = bytes; });
      if (own != 0) continue;
      sheet_.key(row) = key;
      sheet_.weight(row) = weight;
    }
  }

  // Through a hidden layer.
  __device__ __forceinline__ void forward(const Dense& layer, const float* array, bool drops) const {
    for_own_shares(layer.width, [&]<int kColumns>(Place corner, Sums<kSide, kColumns> sums) {
      multiply(sums, layer, array, corner);
      const bool has_mask = drops && layer.dropout.drops_any();
      const DropoutMask mask = layer.dropout;
      const std::uint32_t key = header().settings.dropout_key;
      const int first_index = (first_ + corner.row) * layer.units + corner.column;
      const auto factor = [&, units = layer.units](int i) {
        const auto [row, column] = sums.place_of(i);
        return mask.factor<float>(key, first_index + row * units + column);
      };
      const Place to{corner.row, layer.output_column + corner.column};
      if (layer.gate != Gate::kNone) {
        const auto gated = through_gate<T>(layer.gate, sums, [&](int i) { return has_mask ? factor(i) : 1; });
        sheet_.store(to, gated.values);
        return sheet_.store({corner.row, layer.derivative_column + corner.column}, gated.derivatives);
      }
      // Dropout stands behind ReLU, so it may as well come first.
      if (has_mask) unrolled<Sums<kSide, kColumns>::kValues>([&](int i) { sums[i] *= factor(i); });
      sheet_.store(to, with_activation(layer.activation, [&](Activation known) {
                     return activated<T>(known, sums, layer.units - corner.column);
                   }));
    });
  }

  // The last layer and the loss. A warp owns 16 rows. In training, it leaves the loss's gradients in the
  // sheet.
  template <int kOutputs>
  __device__ __forceinline__ void head(const Dense& layer, const float* array, const Rows& table, bool trains,
                                       Score* scores, float* logits) const {
    using Row = RowOfTile<kOutputs>;
    const StepSettings& settings = header().settings;
    for (int first = kTile * uniform_warp_index(); first < rows_; first += kTile * kWarps) {
      Sums<kTile, kOutputs> sums{};
      multiply(sums, layer, array, {first, 0});
      unrolled<2>([&](int half) {
        const int row = first + 8 * half + Row::own();
        const auto own = part<8, kOutputs>(sums, half);
        const int key = sheet_.key(row);
        TargetWeights<float> weights =
            trains ? member().criterion.weights_in(settings) : TargetWeights<float>();
        weights.of_sample = sheet_.weight(row);
        RowLoss<Row> loss(member().criterion.loss, layer.units, Row::make([&](int, int output) {
                            return table.targets.target_by_key(key, output);
                          }),
                          weights, batch_rows_, settings.scale<T>());
        loss.softmax(own);
        Sums<8, kOutputs> gradients;
        Row::for_own(layer.units, [&](int i, int output) {
          gradients[i] = row < count_ ? loss.gradient(own, i, output) : 0.0F;
          if (logits != nullptr && row < count_ && output < layer.units)
            logits[std::int64_t{first_ + row} * layer.units + output] = own[i];
        });
        sheet_.store({first + 8 * half, layer.output_column}, rounded<T>(gradients));
        loss.write_score(own, row < count_ ? global(scores) + first_ + row : nullptr);
      });
    }
  }

  // From the gradients of `layer` to those of the one below, which overwrite that one's outputs.
  __device__ __forceinline__ void backward(const Dense& layer, const Dense& below) const {
    const int depth = layer.width / kTile;
    for_own_shares(layer.depth, [&]<int kColumns>(Place corner, Sums<kSide, kColumns> sums) {
      const auto gradients = sheet_.operand<kSide, kDownFirst>({corner.row, layer.output_column});
      in_flights<kColumnsInFlight / kColumns>(
          depth,
          stored_operand<kColumns>(member().turned + layer.first_tile + corner.column / kTile * depth, depth),
          [&](int k, const auto& weights) { add_product<Cores>(sums, gradients(k), weights); });
      const Place to{corner.row, below.output_column + corner.column};
      if (below.gate != Gate::kNone) {
        const Place derivatives{corner.row, below.derivative_column + corner.column};
        return sheet_.store(to, times<T>(sums, sheet_.load<kSide, kColumns>(derivatives)));
      }
      // ReLU's derivative is zero for whatever was dropped, so only the gain is left to apply.
      if (below.dropout.drops_any()) sums = sums * below.dropout.template gain<float>();
      sheet_.store(to, with_activation(below.activation, [&](Activation known) {
                     return passed_back<T>(known, sums, sheet_.load<kSide, kColumns>(to));
                   }));
    });
  }

  // Writes the layer's inputs and gradients to global memory, transposed, for whichever block updates its
  // weights.
  __device__ __forceinline__ void publish(const Dense& layer) const {
    const int pitch = member().plan.padded_rows() / kTile;
    StoredTile* to =
        global(member().published) + std::int64_t{layer.first_published} * pitch + first_ / kTile;
    for (int column = kTile * uniform_warp_index(); column < layer.depth + layer.width;
         column += kTile * kWarps) {
      const int from =
          column < layer.depth ? layer.input_column + column : layer.output_column + column - layer.depth;
      const auto tiles = sheet_.operand<kTile, kAcrossFirst, kTransposed>({0, from});
      const Cursor<Tile<>> row(to + column / kTile * pitch);
      in_flights<2>(rows_ / kTile, tiles, [&](int k, const Tile<>& tile) { (row + k).store(tile); });
    }
  }

 private:
  static constexpr int kColumnsInFlight = 128;  // of 16 weights each, which take 32 registers

  // Calls work(corner, zeros) for this warp's shares of a result that is `columns` wide. They are half as
  // wide if warps would otherwise be idle.
  template <class Work>
  __device__ __forceinline__ void for_own_shares(int columns, const Work& work) const {
    const int down = rows_ / kSide;
    const auto deal = [&]<int kColumns>(Sums<kSide, kColumns> zeros) {
      for (int i = uniform_warp_index(); i < down * columns / kColumns; i += kWarps)
        work(Place{i % down * kSide, i / down * kColumns}, zeros);
    };
    down* columns / kSide > kWarps / 2 ? deal(Sums<kSide, kSide>{}) : deal(Sums<kSide, kTile>{});
  }

  template <int kRows, int kColumns>
  __device__ __forceinline__ void multiply(Sums<kRows, kColumns>& sums, const Dense& layer,
                                           const float* array, Place corner) const {
    const int depth = layer.depth / kTile;
    const auto biases = load_rows<Pair, kColumns>(global(array) + member().plan.tiles * kTile * kTile +
                                                  layer.first_bias + corner.column);
    const auto inputs = sheet_.operand<kRows, kDownFirst>({corner.row, layer.input_column});
    in_flights<kColumnsInFlight / kColumns>(
        depth,
        stored_operand<kColumns>(member().operands + layer.first_tile + corner.column / kTile * depth, depth),
        [&](int k, const auto& weights) { add_product<Cores>(sums, inputs(k), weights); });
    sums += biases;
  }

  const Sheet& sheet_;
  int first_;
  int count_;
  int rows_;  // with the padding
  int batch_rows_;
};

}  // namespace nnladder::v4::ensemble
