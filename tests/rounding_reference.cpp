#include "tests/rounding_reference.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <map>

#include "common/train/weighting.hpp"
#include "common/validation/compare.hpp"
#include "tests/stored_values.hpp"
#include "v1_cpu_sequential/parallel/batched_layers.hpp"
#include "v1_cpu_sequential/parallel/shared_norm.hpp"

namespace nnladder::test {
namespace {

using Values = std::vector<double>;

// To FP32, and from there to the nearest number with this many bits of fraction; ties go to even.
Values rounded(Values values, int fraction_bits) {
  const int dropped = 23 - fraction_bits;
  for (double& value : values) {
    std::uint32_t bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U);
    value = std::bit_cast<float>(bits >> dropped << dropped);
  }
  return values;
}

// The same to FP16, whose small numbers have fewer bits.
Values rounded_to_fp16(Values values) {
  for (double& value : values) {
    value = static_cast<float>(value);
    const double spacing = std::ldexp(1, std::abs(value) < kSmallestFp16 ? -24 : std::ilogb(value) - 10);
    value = std::nearbyint(value / spacing) * spacing;
  }
  return values;
}

Values plus(Values values, const Values& more) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += more[i];
  return values;
}

class RoundedBatch {
 public:
  RoundedBatch(const Job& job, const State& start, const Span& span, const Rounding& rounding)
      : job_(job),
        batch_(job.batch(span, 0)),
        dropout_key_(job.dropout_key(span, 0)),
        rounding_(rounding),
        layout_(job.model, batch_.rows, {.transpose_weights = true}),
        layers_(layout_.layers()),
        places_(places_in_fused_layers(job.model)),
        arithmetic_(v1::best_simd(), layout_),
        parameters_(layout_.pack<double>(start.parameters)) {
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      double* weights = parameters_.data() + layers_[l].weights;
      Values master(layers_[l].weight_count());
      std::copy_n(weights, master.size(), master.begin());
      std::ranges::copy(is_head(l) ? stored(master) : operand(master), weights);
      if (!has_library_epilogue(l)) continue;
      double* biases = parameters_.data() + layers_[l].biases();
      Values exact(layers_[l].out.channels);
      std::copy_n(biases, exact.size(), exact.begin());
      std::ranges::copy(stored(exact), biases);
    }
    arithmetic_.prepare_backward(layout_, parameters_.data());
  }

  // In the model's flat order.
  Values gradient() {
    forward();
    Values gradients(layout_.parameter_count());
    Values dy = loss_gradients();
    for (std::size_t l = layers_.size(); l-- > job_.model.first_trained_layer();) {
      const Place& place = places_[l];
      const bool is_lone_activation = place.starts && layers_[l].kind == LayerKind::kActivation;
      // A GEMM's or a pool's gradient is stored from before the activation, even if that is all there is.
      const bool is_stored = place.is_pointwise ? place.ends : place.starts && !is_lone_activation;
      const Values kept = is_stored ? stored_gradient(dy) : dy;
      if (layers_[l].kind == LayerKind::kResidual) skipped_[l] = kept;
      if (layers_[l].depth > 0) weight_gradient(l, kept, &gradients[layers_[l].weights]);
      if (layers_[l].kind == LayerKind::kBatchNorm) {
        dy = norm_backward(l, kept, &gradients[layers_[l].weights]);
      } else if (l > job_.model.first_trained_layer()) {
        dy = input_gradient(l, is_head(l) ? dy : kept);
      }
      if (is_lone_activation) dy = stored_gradient(dy);
      if (l == job_.model.first_trained_layer()) break;
      for (const std::size_t sum : job_.model.sums_of_input(l))
        dy = stored_gradient(plus(stored_gradient(dy), skipped_[sum]));
    }
    return layout_.unpack(gradients);
  }

  // After gradient(). Of these, only the running statistics are exact.
  Values parameters() const { return layout_.unpack(parameters_); }

 private:
  // BF16 and FP16 round whatever is stored. TF32 stores FP32, and rounds it on the way into a GEMM.
  Values stored(Values values) const {
    if (rounding_.precision == Precision::kFp16) return rounded_to_fp16(std::move(values));
    return rounding_.precision == Precision::kBf16 ? rounded(std::move(values), 7) : values;
  }
  // A gradient keeps all of FP16's bits however small it is: the stage's loss scale has to see to that.
  Values stored_gradient(Values values) const {
    return rounding_.precision == Precision::kFp16 ? rounded(std::move(values), 10) : stored(values);
  }
  Values gradient_operand(Values values) const {
    return rounding_.precision == Precision::kFp16 ? stored_gradient(std::move(values)) : operand(values);
  }
  Values operand(Values values) const {
    return rounding_.precision == Precision::kTf32 ? rounded(std::move(values), 10) : stored(values);
  }

  bool is_on_chip() const { return rounding_.kernels == Kernels::kGrid || is_in_cluster(); }
  bool is_in_cluster() const { return rounding_.kernels == Kernels::kCluster; }

  // Where no pool, and no activation but ReLU, is fused behind the layer.
  bool has_library_epilogue(std::size_t l) const {
    if (rounding_.kernels != Kernels::kLibrary || layers_[l].depth == 0 || is_head(l) || is_tensor_head(l))
      return false;
    for (++l; l < layers_.size() && !places_[l].starts; ++l) {
      const Activation activation = layers_[l].activation;
      if (layers_[l].kind == LayerKind::kPool ||
          (activation != Activation::kRelu && activation != Activation::kLinear))
        return false;
    }
    return true;
  }

  // A narrow last layer runs forward and backward inside the loss kernel, in FP32 registers.
  bool is_head(std::size_t l) const {
    return is_narrow_last(l, 32) && !has_many_inputs(l) && !is_tensor_head(l);
  }
  // With many rows, or in the kernel for a whole CNN, it does that on the tensor cores, and only the logits
  // escape rounding.
  bool is_tensor_head(std::size_t l) const {
    if (rounding_.kernels == Kernels::kWholeCnn) return l + 1 == layers_.size();
    return is_narrow_last(l, 16) && has_many_inputs(l) && job_.batch_rows() >= 1024 &&
           rounding_.precision != Precision::kTf32;
  }
  bool is_narrow_last(std::size_t l, int outputs) const {
    return !is_on_chip() && l + 1 == layers_.size() && layers_[l].kind == LayerKind::kDense &&
           layers_[l].out.channels <= outputs;
  }
  bool has_many_inputs(std::size_t l) const {
    return std::int64_t{job_.batch_rows()} * layers_[l].in.pixels() * round_up(layers_[l].in.channels, 8) >
           1 << 20;
  }

  Values inputs() const {
    const Samples samples = job_.data->samples();
    Values x;
    for (int row = 0; row < batch_.rows; ++row) {
      const PictureView view = batch_.view(row);
      const int sample = batch_.sample(row);
      for (const std::int32_t source : layout_.input_sources())
        x.push_back(view.feature<float>(samples, sample, source));
    }
    return is_in_cluster() && multiplies_whole_bytes() ? x : stored(x);
  }

  bool multiplies_whole_bytes() const {
    return !job_.data->bytes.empty() && job_.data->byte_scale.is_plain();
  }

  void forward() {
    Values x = inputs();
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      const PackedLayer& layer = layers_[l];
      Values y(static_cast<std::size_t>(batch_.rows) * layer.out.size());
      if (is_in_cluster() && layer.depth > 0) {
        add_rounded_parts(l, x, y);
      } else if (layer.kind == LayerKind::kBatchNorm) {
        v1::SharedNorm<double>& norm = norms_.try_emplace(l, v1::best_simd(), layer, 1).first->second;
        norm.measure(0, x.data(), batch_.rows);
        norm.forward(0, parameters_.data(), x.data(), y.data());
      } else {
        const Values taken = layer.depth > 0 && !is_head(l) ? operand(x) : x;
        arithmetic_.forward(layer, parameters_.data(), taken.data(), y.data(), batch_.rows);
      }
      drop(l, y);
      if (layer.kind == LayerKind::kResidual) y = plus(y, inputs_[job_.model.layers[l].skip]);
      const bool is_last = l + 1 == layers_.size();
      const bool is_overwritten =
          !is_last && layers_[l + 1].kind == LayerKind::kDropout && !places_[l].is_pointwise && !is_on_chip();
      const bool is_stored =
          is_last ? !is_head(l) && !is_tensor_head(l) && !is_on_chip() : places_[l].ends || is_overwritten;
      inputs_.push_back(std::exchange(x, is_stored ? stored(y) : y));
      outputs_.push_back(std::move(y));
    }
    logits_ = x;
  }

  void drop(std::size_t l, Values& values) const {
    if (layers_[l].kind != LayerKind::kDropout) return;
    arithmetic_.drop({job_.model.layers[l].dropout, l}, dropout_key_, layers_[l].in, 0, batch_.rows,
                     values.data());
  }

  // The first layer's inputs are dealt to 8 warps, 32 at a time, and a later layer's to 16 blocks, 8 at a
  // time. Each rounds its partial sum. The last layer's biases travel inside the first part.
  void add_rounded_parts(std::size_t l, const Values& x, Values& y) const {
    const PackedLayer& layer = layers_[l];
    const auto [run, parts] = l == 0 ? std::pair{32, 8} : std::pair{8, 16};
    const int units = layer.out.channels;
    const bool is_last = l + 1 == layers_.size();
    const double byte_unit = rounding_.precision == Precision::kFp16 ? 255.0 / 256 : 255;
    const double unit_of_input =
        l == 0 && multiplies_whole_bytes() ? byte_unit : 1;  // bytes are divided afterwards
    const double* biases = &parameters_[layer.biases()];
    for (int row = 0; row < batch_.rows; ++row) {
      Values partial(static_cast<std::size_t>(parts) * units);
      std::copy_n(biases, units, is_last ? partial.data() : &y[row * units]);
      for (int k = 0; k < layer.depth; ++k) {
        for (int unit = 0; unit < units; ++unit) {
          partial[k / run % parts * units + unit] +=
              x[row * layer.depth + k] * parameters_[layer.weights + k * units + unit];
        }
      }
      for (double& sum : partial) sum *= unit_of_input;
      partial = stored(partial);
      for (int i = 0; i < parts * units; ++i) y[row * units + i % units] += partial[i] / unit_of_input;
    }
  }

  Values loss_gradients() const {
    const Samples samples = job_.data->samples();
    const int outputs = samples.outputs;
    Values dy(logits_.size());
    std::vector<float> target(outputs);
    const Weighting<double> weighting(job_);
    for (int row = 0; row < batch_.rows; ++row) {
      for (int i = 0; i < outputs; ++i) target[i] = samples.target(batch_.sample(row), i);
      loss_gradient(job_.recipe.loss, &logits_[row * outputs], target.data(), outputs, batch_.rows,
                    weighting.of(batch_), &dy[row * outputs]);
    }
    return dy;
  }

  Values input_gradient(std::size_t l, const Values& dy) {
    const PackedLayer& layer = layers_[l];
    // An activation's derivative comes from its stored output. A pool remembers its exact argmax, and a
    // pointwise kernel works its values out again.
    const Values y =
        layer.kind == LayerKind::kPool || places_[l].is_pointwise ? outputs_[l] : stored(outputs_[l]);
    const Values taken = layer.depth > 0 && !is_head(l) ? gradient_operand(dy) : dy;
    Values dx(inputs_[l].size());
    arithmetic_.backward(layer, parameters_.data(), inputs_[l].data(), y.data(), taken.data(), dx.data(),
                         batch_.rows);
    drop(l, dx);
    return dx;
  }

  Values norm_backward(std::size_t l, const Values& dy, double* gradient) {
    v1::SharedNorm<double>& norm = norms_.at(l);
    Values dx(dy.size());
    norm.add_gradients(0, inputs_[l].data(), dy.data());
    norm.backward(0, parameters_.data(), inputs_[l].data(), dy.data(), dx.data());
    norm.finish(parameters_.data(), gradient);
    return dx;
  }

  void weight_gradient(std::size_t l, const Values& dy, double* gradient) {
    using Matrix = v1::Strided<double>;
    const PackedLayer& layer = layers_[l];
    const int units = layer.out.channels;
    const Values x = is_in_cluster() ? inputs_[l] : operand(inputs_[l]);
    const Values taken = gradient_operand(dy);
    if (layer.kind == LayerKind::kConv) {
      arithmetic_.add_conv_gradient(layer, x.data(), taken.data(), gradient, batch_.rows);
    } else {
      v1::multiply<double>(v1::best_simd(), {Matrix::rows_of(x.data(), layer.depth).transposed(),
                                             Matrix::rows_of(taken.data(), units), gradient, layer.depth,
                                             units, batch_.rows, false});
    }
    double* biases = gradient + layer.weight_count();
    std::fill_n(biases, units, 0);
    arithmetic_.add_rows(dy.data(), batch_.rows * layer.out.pixels(), units, biases);
  }

  const Job& job_;
  Batch batch_;
  std::uint32_t dropout_key_;
  Rounding rounding_;
  Layout layout_;
  const std::vector<PackedLayer>& layers_;
  std::vector<Place> places_;
  v1::BatchedLayers<double> arithmetic_;
  Values parameters_;
  std::vector<Values> inputs_;   // of each layer, as it read them
  std::vector<Values> outputs_;  // before they were stored
  Values logits_;
  std::map<std::size_t, v1::SharedNorm<double>> norms_;  // by layer
  std::map<std::size_t, Values> skipped_;                // the gradient by each residual's sum
};

}  // namespace

State rounded_step(const Job& job, const State& start, int step, const Rounding& rounding) {
  const Span span{0, step, 1};
  RoundedBatch batch(job, start, span, rounding);
  const Values gradient = batch.gradient();
  const Values moved = batch.parameters();
  const UpdateRule<double> rule(job.recipe);
  const StepRates<double> rates = job.rates<double>(span, 0);
  State state = start;
  state.first_moment.resize(rule.moments >= 1 ? gradient.size() : 0);
  state.second_moment.resize(rule.moments >= 2 ? gradient.size() : 0);
  for (const Tensor& tensor : job.model.tensors()) {
    for (std::size_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) {
      if (tensor.is_trained) {
        rule.update(rates, gradient[i], i, state.parameters.data(), state.first_moment.data(),
                    state.second_moment.data());
      } else {
        state.parameters[i] = moved[i];
      }
    }
  }
  return state;
}

State engine_step(Engine& engine, const State& start, int step) {
  Score score;
  engine.load(start);
  engine.train({0, step, 1}, {&score, 1});
  return engine.state();
}

std::vector<std::string> step_disagreements(const State& actual, const State& reference, const State& start,
                                            const Model& model, double bound) {
  std::vector<std::string> found;
  for (const Tensor& tensor : model.tensors()) {
    const auto check = [&](const char* what, Values State::* field) {
      const auto change = [&](const State& state) {
        Values values;
        for (std::size_t i = tensor.offset; i < tensor.offset + tensor.size && !(state.*field).empty(); ++i)
          values.push_back((state.*field)[i] - ((start.*field).empty() ? 0 : (start.*field)[i]));
        return values;
      };
      if (const double error = relative_error(change(actual), change(reference)); error > bound)
        found.push_back(fmt::format("{}, {}: error {:.3g} exceeds {:.3g}", tensor.name, what, error, bound));
    };
    check("update", &State::parameters);
    check("first moment", &State::first_moment);
  }
  return found;
}

}  // namespace nnladder::test
