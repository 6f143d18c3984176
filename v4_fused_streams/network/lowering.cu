#include "v4_fused_streams/network/lowering.cuh"

#include "v4_fused_streams/network/ops.cuh"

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
std::vector<FusedLayer<T>> fuse(const Setup<T>& setup) {
  std::vector<FusedLayer<T>> all;
  for (const PackedLayer& layer : setup.layout.layers()) {
    if (all.empty() || !absorb(all.back(), layer)) all.push_back({layer, false, layer.activation, layer.out});
  }
  cuda::DeviceMemory& memory = setup.gpu.memory;
  const std::size_t rows = setup.rows;
  for (FusedLayer<T>& fused : all) {
    fused.output = memory.zeros<T>(rows * fused.out.size());
    fused.argmax = memory.zeros<std::uint8_t>(fused.pooled ? rows * fused.out.size() : 0);
    fused.gradient = memory.zeros<T>(setup.trains ? rows * fused.layer.out.size() : 0);
  }
  return all;
}

template <class T>
std::unique_ptr<Op<T>> op_for(const Link<T>& link, const std::shared_ptr<const Gemms<T>>& gemms) {
  switch (link.own.layer.kind) {
    case LayerKind::kDense:
    case LayerKind::kConv:
      return std::make_unique<GemmOp<T>>(link, gemms);
    case LayerKind::kSoftmax:
      return std::make_unique<SoftmaxOp<T>>(link);
    default:
      return std::make_unique<PoolOp<T>>(link);
  }
}

}  // namespace

template <class T>
Ops<T> lower(const Setup<T>& setup, const Kernels<T>& kernels, Loss loss) {
  const std::vector<FusedLayer<T>> fused = fuse(setup);
  const std::shared_ptr<const Gemms<T>> gemms = kernels.gemms(setup);
  const auto link = [&](std::size_t i) {
    return Link<T>{fused[i], i > 0 ? std::optional(fused[i - 1]) : std::nullopt};
  };

  Ops<T> ops;
  std::size_t next = 0;
  if (kernels.leading != nullptr) {
    LeadingOp<T> leading = kernels.leading(setup, fused);
    ops.push_back(std::move(leading.op));
    next = leading.fused_layers;
  }
  const std::size_t last = fused.size() - 1;
  for (; next < last; ++next) ops.push_back(op_for(link(next), gemms));
  if (suits_head(fused[last], setup.rows) || suits_tensor_head(fused[last], setup.rows)) {
    const bool passes_back = setup.trains && std::ranges::any_of(ops, &Op<T>::has_weights);
    ops.push_back(std::make_unique<HeadOp<T>>(link(last), gemms, setup, loss, passes_back));
  } else {
    ops.push_back(op_for(link(last), gemms));
    ops.push_back(std::make_unique<LossOp<T>>(fused[last], loss));
  }
  return ops;
}

template Ops<float> lower(const Setup<float>&, const Kernels<float>&, Loss);
template Ops<Bf16> lower(const Setup<Bf16>&, const Kernels<Bf16>&, Loss);
template Ops<Fp16> lower(const Setup<Fp16>&, const Kernels<Fp16>&, Loss);

}  // namespace nnladder::v4
