#include "v4_fused_streams/network/network.cuh"

#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/layers/loss.cuh"
#include "v4_fused_streams/layers/pool.cuh"

namespace nnladder::v4 {
namespace {

// Whether `layer` can be folded into the unit before it, and if so does that.
template <class T>
bool absorb(Unit<T>& unit, const PackedLayer& layer) {
  if (layer.kind == LayerKind::kActivation && unit.activation == Activation::kLinear &&
      unit.layer.kind != LayerKind::kSoftmax) {
    unit.activation = layer.activation;
    return true;
  }
  if (layer.kind == LayerKind::kPool && layer.kernel == 2 && unit.layer.kind == LayerKind::kConv &&
      !unit.pooled) {
    unit.pooled = true;
    unit.out = layer.out;
    return true;
  }
  return false;
}

template <class T>
std::vector<Unit<T>> fuse(const Layout& layout, std::size_t rows, cuda::DeviceMemory& memory) {
  std::vector<Unit<T>> units;
  for (const PackedLayer& layer : layout.layers()) {
    if (units.empty() || !absorb(units.back(), layer))
      units.push_back({layer, false, layer.activation, layer.out});
  }
  for (Unit<T>& unit : units) {
    unit.output = memory.zeros<T>(rows * unit.out.size());
    unit.winners = memory.zeros<std::uint8_t>(unit.pooled ? rows * unit.out.size() : 0);
    unit.gradient = memory.zeros<T>(rows * unit.layer.out.size());
  }
  return units;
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

// Enough for any layer's slices: at most a largest tile, with its biases, for each block.
std::size_t partials_size(const Layout& layout, std::size_t rows, int multiprocessors) {
  std::size_t size = 0;
  for (const PackedLayer& layer : layout.layers()) {
    size = std::max(size, rows * layer.out.pixels() / kShortestSlice * layer.parameter_count());
  }
  return std::min(size, std::size_t{128} * 129 * kBlocksPerMultiprocessor * multiprocessors);
}

template <class T>
__global__ void narrow_kernel(const float* from, T* to, int count) {
  const int i = cuda::thread_index();
  if (i < count) to[i] = static_cast<T>(from[i]);
}

}  // namespace

template <class T>
Network<T>::Network(const Job& job, MakeProducts<T> make_products, const NetworkOptions& options,
                    const cuda::Device& device, cuda::DeviceMemory& memory, cudaStream_t stream)
    : rows_(std::max(options.rows, job.batch_rows())),
      layout_(job.model, rows_,
              options.stack_convolutions ? conv::kLayout : LayoutOptions{kAlignment, Unfolding::kPatches}),
      loss_(job.recipe.loss),
      branches_(options.side_streams),
      parameters_(allocate_parameters<T>(layout_, job.recipe, memory)),
      units_(fuse<T>(layout_, rows_, memory)),
      logits_(memory.zeros<float>(static_cast<std::size_t>(rows_) * job.model.outputs())),
      products_(make_products({parameters_, layout_, job, device, memory})),
      side_streams_(branches_ ? kLanes - 1 : 0) {
  if constexpr (std::is_same_v<T, Bf16>) {
    if (options.stack_convolutions) stack_.emplace(layout_, units_, parameters_, rows_, device, memory);
  }
  while (units_[first_trained_].layer.depth == 0) ++first_trained_;
  const std::size_t partials = partials_size(layout_, job.batch_rows(), device.multiprocessors);
  for (int i = 0; i < (branches_ ? kLanes : 1); ++i) {
    lanes_[i] = {i == 0 ? stream : side_streams_[i - 1], i,
                 i == 0 && options.early_launch && device.architecture >= 90, memory.zeros<float>(partials),
                 partials};
  }
}

template <class T>
void Network<T>::load(const State& state) const {
  const cuda::DeviceState<float>& master = parameters_.master;
  master.load(state, layout_);
  if constexpr (!std::is_same_v<T, float>) {
    cuda::launch({"narrow"}, narrow_kernel<T>, cuda::one_thread_each(master.count, lanes_[0].stream),
                 master.parameters, parameters_.operands, static_cast<int>(master.count));
    cuda::check(cudaStreamSynchronize(lanes_[0].stream), "narrow");
  }
}

template <class T>
bool Network<T>::ends_in_head() const {
  return suits_head(units_.back(), rows_);
}

template <class T>
void Network<T>::forward(const T* inputs, const LossTask& task) const {
  const Lane& main = lanes_[0];
  const std::size_t last = units_.size() - 1;
  if constexpr (std::is_same_v<T, Bf16>) {
    if (stack_) stack_->forward(inputs, task.rows, main);
  }
  for (std::size_t u = stacked_units(); u <= last; ++u) {
    const Unit<T>& unit = units_[u];
    if (u == last && ends_in_head()) {
      return head(task, unit, input_of(u, inputs), u > first_trained_ ? &units_[u - 1] : nullptr, parameters_,
                  main);
    }
    if (unit.layer.depth > 0) {
      products_->forward(unit, input_of(u, inputs), task.rows, main);
    } else {
      lone_forward(unit, input_of(u, inputs), task.rows, main);
    }
  }
  loss(task, units_[last], main);
}

template <class T>
const float* Network<T>::infer(const T* inputs, int rows) const {
  forward(inputs, {loss_, rows, nullptr, nullptr, logits_});
  return logits_;
}

// The backward pass is a chain, but nothing in it waits for a weight gradient, so those can branch off. A
// unit's update overwrites weights that its own backward product reads: it branches off after that one.
template <class T>
void Network<T>::step(const StepInput<T>& input) const {
  const cuda::Range range("step");
  const Lane& main = lanes_[0];
  const auto continue_on = [&](const Lane& to, const Lane& from) {
    handover_.record(from.stream);
    handover_.hold(to.stream);
  };
  forward(input.inputs, {loss_, input.rows, input.targets, input.scores, nullptr});

  int branches = 0;
  for (std::size_t u = units_.size(); u-- > std::max(first_trained_, stacked_units());) {
    const Unit<T>& unit = units_[u];
    if (unit.layer.depth == 0) {
      lone_backward(unit, units_[u - 1], input.rows, main);
      continue;
    }
    const bool passed_back_by_head = u + 1 == units_.size() && ends_in_head();
    if (u > first_trained_ && !passed_back_by_head)
      products_->backward(unit, units_[u - 1], input.rows, main);
    const bool branches_off = branches_ && u > first_trained_;
    const Lane& lane = branches_off ? lanes_[1 + branches++ % (kLanes - 1)] : main;
    if (branches_off) continue_on(lane, main);
    products_->update(unit, input_of(u, input.inputs), input.rows, input.rates, lane);
  }
  if constexpr (std::is_same_v<T, Bf16>) {
    if (stack_) {
      stack_->backward(input.inputs, input.rows, main);
      stack_->update(input.rows, input.rates, main);
    }
  }
  // The next step reads every weight.
  for (int side = 1; side <= std::min(branches, kLanes - 1); ++side) continue_on(main, lanes_[side]);
}

template class Network<float>;
template class Network<Bf16>;

}  // namespace nnladder::v4
