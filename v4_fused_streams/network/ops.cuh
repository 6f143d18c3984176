// The ops of GEMMs, pools and softmax, each of which stands for one fused layer, and that of the loss.
#pragma once

#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/layers/pool.cuh"
#include "v4_fused_streams/layers/softmax.cuh"
#include "v4_fused_streams/layers/tensor_head.cuh"
#include "v4_fused_streams/network/op.cuh"

namespace nnladder::v4 {

template <class T>
LossTask loss_task(const DeviceBatch<T>& batch, const Criterion& criterion) {
  return {criterion, batch.rows, batch.targets, batch.settings, batch.scores, batch.logits, batch.weights};
}

// A dense layer or a convolution.
template <class T>
class GemmOp : public Op<T> {
 public:
  GemmOp(const Link<T>& link, std::shared_ptr<const Gemms<T>> gemms)
      : link_(link), gemms_(std::move(gemms)) {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    gemms_->forward(link_.own, link_.input(batch), batch.rows, context);
  }
  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    gemms_->backward(link_.own, link_.previous.value(), batch.rows, context);
  }
  bool has_weights() const override { return true; }
  void update(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    gemms_->update(link_.own, link_.input(batch), batch.rows, batch.settings, context);
  }

 protected:
  Link<T> link_;

 private:
  std::shared_ptr<const Gemms<T>> gemms_;
};

// A narrow last layer with the loss. Its forward kernel also hands the gradient back.
template <class T>
class HeadOp final : public GemmOp<T> {
 public:
  HeadOp(const Link<T>& link, std::shared_ptr<const Gemms<T>> gemms, const Setup<T>& setup,
         const Criterion& criterion, bool passes_back)
      : GemmOp<T>(link, std::move(gemms)),
        parameters_(setup.parameters),
        launch_(suits_head(link.own, setup.rows) ? plain_head<T> : tensor_head<T>),
        criterion_(criterion),
        passes_back_(passes_back) {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const Link<T>& link = this->link_;
    const PackedLayer& layer = link.own.layer;
    const Head<T> head{link.input(batch),
                       parameters_.operands + layer.weights,
                       parameters_.master.parameters + layer.biases(),
                       link.own.gradient,
                       layer.depth,
                       layer.out.channels,
                       layer.out.pitch,
                       passes_back_};
    Work work = gemm_work("head", layer, batch.rows, sizeof(T));
    if (passes_back_) work.flops *= 2;
    launch_(work, loss_task(batch, criterion_), head,
            PassBack<T>(passes_back_ ? link.previous.value() : link.own, layer.depth), context);
  }
  void backward(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const override {}

 private:
  Parameters<T> parameters_;
  decltype(&plain_head<T>) launch_;
  Criterion criterion_;
  bool passes_back_;
};

template <class T>
class PoolOp final : public Op<T> {
 public:
  explicit PoolOp(const Link<T>& link) : link_(link) {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    pool_forward(link_.own, link_.input(batch), batch.rows, context);
  }
  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    pool_backward(link_.own, link_.previous.value(), batch.rows, context);
  }

 private:
  Link<T> link_;
};

template <class T>
class SoftmaxOp final : public Op<T> {
 public:
  explicit SoftmaxOp(const Link<T>& link) : link_(link) {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    softmax_forward(link_.own, link_.input(batch), batch.rows, context);
  }
  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    softmax_backward(link_.own, link_.previous.value(), batch.rows, context);
  }

 private:
  Link<T> link_;
};

// Its forward kernel also writes the last layer's gradient.
template <class T>
class LossOp final : public Op<T> {
 public:
  LossOp(const FusedLayer<T>& last, const Criterion& criterion) : last_(last), criterion_(criterion) {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    loss(loss_task(batch, criterion_), last_, context);
  }

 private:
  FusedLayer<T> last_;
  Criterion criterion_;
};

}  // namespace nnladder::v4
