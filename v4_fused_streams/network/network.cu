#include "v4_fused_streams/network/network.cuh"

#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/layers/loss.cuh"
#include "v4_fused_streams/layers/pool.cuh"

namespace nnladder::v4 {
namespace {

// Whether `layer` can be folded into the fused layer before it, and if so does that.
template <class T>
bool absorb(FusedLayer<T>& fused, const PackedLayer& layer) {
  if (layer.kind == LayerKind::kActivation && fused.activation == Activation::kLinear &&
      fused.layer.kind != LayerKind::kSoftmax) {
    fused.activation = layer.activation;
    return true;
  }
  if (layer.kind == LayerKind::kPool && layer.kernel == 2 && fused.layer.kind == LayerKind::kConv &&
      !fused.pooled) {
    fused.pooled = true;
    fused.out = layer.out;
    return true;
  }
  return false;
}

template <class T>
std::vector<FusedLayer<T>> fuse(const Layout& layout, std::size_t rows, cuda::DeviceMemory& memory) {
  std::vector<FusedLayer<T>> fused_layers;
  for (const PackedLayer& layer : layout.layers()) {
    if (fused_layers.empty() || !absorb(fused_layers.back(), layer))
      fused_layers.push_back({layer, false, layer.activation, layer.out});
  }
  for (FusedLayer<T>& fused : fused_layers) {
    fused.output = memory.zeros<T>(rows * fused.out.size());
    fused.argmax = memory.zeros<std::uint8_t>(fused.pooled ? rows * fused.out.size() : 0);
    fused.gradient = memory.zeros<T>(rows * fused.layer.out.size());
  }
  return fused_layers;
}

template <class T>
Parameters<T> allocate_parameters(const Layout& layout, const Recipe& recipe, cuda::DeviceMemory& memory) {
  const UpdateRule<float> rule(recipe);
  const cuda::DeviceState<float> master(layout.parameter_count(), rule.moments, memory);
  if constexpr (std::is_same_v<T, float>) {
    return {master, master.parameters, rule};
  } else {
    return {master, memory.zeros<T>(master.count), rule};
  }
}

// Enough for any layer's splits: at most a largest tile, with its biases, for each block.
std::size_t partials_size(const Layout& layout, std::size_t rows, int sm_count) {
  std::size_t size = 0;
  for (const PackedLayer& layer : layout.layers()) {
    size = std::max(size, rows * layer.out.pixels() / kShortestSplit * layer.parameter_count());
  }
  return std::min(size, std::size_t{128} * 129 * kBlocksPerSm * sm_count);
}

template <class T>
__global__ void narrow_kernel(const float* from, T* to, int count) {
  const int i = cuda::thread_index();
  if (i < count) to[i] = static_cast<T>(from[i]);
}

}  // namespace

template <class T>
Network<T>::Network(const Job& job, MakeGemms<T> make_gemms, const NetworkOptions& options,
                    const cuda::Device& device, cuda::DeviceMemory& memory, cudaStream_t stream)
    : rows_(std::max(options.rows, job.batch_rows())),
      layout_(job.model, rows_,
              options.stack_convolutions ? conv::kLayout : LayoutOptions{kAlignment, InputIm2col::kWhole}),
      loss_(job.recipe.loss),
      branches_(options.side_streams),
      parameters_(allocate_parameters<T>(layout_, job.recipe, memory)),
      fused_layers_(fuse<T>(layout_, rows_, memory)),
      logits_(memory.zeros<float>(static_cast<std::size_t>(rows_) * job.model.outputs())),
      gemms_(make_gemms({parameters_, layout_, job, device, memory})),
      side_streams_(branches_ ? kStreams - 1 : 0) {
  if constexpr (std::is_same_v<T, Bf16>) {
    if (options.stack_convolutions)
      stack_.emplace(layout_, fused_layers_, parameters_, rows_, device, memory);
  }
  while (fused_layers_[first_trained_].layer.depth == 0) ++first_trained_;
  const std::size_t partials = partials_size(layout_, job.batch_rows(), device.sm_count);
  for (int i = 0; i < (branches_ ? kStreams : 1); ++i) {
    streams_[i] = {i == 0 ? stream : side_streams_[i - 1], i,
                   i == 0 && options.pdl && device.architecture >= 90, memory.zeros<float>(partials),
                   partials};
  }
}

template <class T>
void Network<T>::load(const State& state) const {
  const cuda::DeviceState<float>& master = parameters_.master;
  master.load(state, layout_);
  if constexpr (!std::is_same_v<T, float>) {
    cuda::launch({"narrow"}, narrow_kernel<T>, cuda::one_thread_each(master.count, streams_[0].stream),
                 master.parameters, parameters_.operands, static_cast<int>(master.count));
    cuda::check(cudaStreamSynchronize(streams_[0].stream), "narrow");
  }
}

template <class T>
bool Network<T>::ends_in_head() const {
  return suits_head(fused_layers_.back(), rows_);
}

template <class T>
void Network<T>::forward(const T* inputs, const LossTask& task) const {
  const StreamContext& main = streams_[0];
  const std::size_t last = fused_layers_.size() - 1;
  if constexpr (std::is_same_v<T, Bf16>) {
    if (stack_) stack_->forward(inputs, task.rows, main);
  }
  for (std::size_t u = stacked_layers(); u <= last; ++u) {
    const FusedLayer<T>& fused = fused_layers_[u];
    if (u == last && ends_in_head()) {
      return head(task, fused, input_of(u, inputs), u > first_trained_ ? &fused_layers_[u - 1] : nullptr,
                  parameters_, main);
    }
    if (fused.layer.depth > 0) {
      gemms_->forward(fused, input_of(u, inputs), task.rows, main);
    } else {
      lone_forward(fused, input_of(u, inputs), task.rows, main);
    }
  }
  loss(task, fused_layers_[last], main);
}

template <class T>
const float* Network<T>::infer(const T* inputs, int rows) const {
  forward(inputs, {loss_, rows, nullptr, nullptr, logits_});
  return logits_;
}

// The backward pass is a chain, but nothing in it waits for a weight gradient, so those can branch off. A
// fused layer's update overwrites weights that its own backward GEMM reads: it branches off after that one.
template <class T>
void Network<T>::step(const StepInput<T>& input) const {
  const cuda::Range range("step");
  const StreamContext& main = streams_[0];
  const auto continue_on = [&](const StreamContext& to, const StreamContext& from) {
    handover_.record(from.stream);
    handover_.hold(to.stream);
  };
  forward(input.inputs, {loss_, input.rows, input.targets, input.scores, nullptr});

  int branches = 0;
  for (std::size_t u = fused_layers_.size(); u-- > std::max(first_trained_, stacked_layers());) {
    const FusedLayer<T>& fused = fused_layers_[u];
    if (fused.layer.depth == 0) {
      lone_backward(fused, fused_layers_[u - 1], input.rows, main);
      continue;
    }
    const bool passed_back_by_head = u + 1 == fused_layers_.size() && ends_in_head();
    if (u > first_trained_ && !passed_back_by_head)
      gemms_->backward(fused, fused_layers_[u - 1], input.rows, main);
    const bool branches_off = branches_ && u > first_trained_;
    const StreamContext& context = branches_off ? streams_[1 + branches++ % (kStreams - 1)] : main;
    if (branches_off) continue_on(context, main);
    gemms_->update(fused, input_of(u, input.inputs), input.rows, input.rates, context);
  }
  if constexpr (std::is_same_v<T, Bf16>) {
    if (stack_) {
      stack_->backward(input.inputs, input.rows, main);
      stack_->update(input.rows, input.rates, main);
    }
  }
  // The next step reads every weight.
  for (int side = 1; side <= std::min(branches, kStreams - 1); ++side) continue_on(main, streams_[side]);
}

template class Network<float>;
template class Network<Bf16>;

}  // namespace nnladder::v4
