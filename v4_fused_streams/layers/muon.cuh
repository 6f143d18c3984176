// What Muon does to each value, before and after its GEMMs. common/train/muon.hpp has the algorithm. Every
// kernel takes all layers at once, and a block owns one piece of one of them.
#pragma once

#include "common/train/muon.hpp"
#include "v4_fused_streams/layers/batch_norm.cuh"

namespace nnladder::v4 {

// The GEMMs' matrices have a norm of 1, so FP16 holds them, with three bits more than BF16.
template <class T>
using MuonValue = std::conditional_t<std::is_same_v<T, float>, float, Fp16>;

struct MuonPiece {
  static constexpr int kQuads = 4;  // a thread
  static constexpr int kValues = 4 * kQuads * kChannelThreads;

  MuonPart part;
  int first;        // of the part's values
  int first_piece;  // the part's

  // Calls visit(index in the part) for each of this thread's quads, after fetch(i, index) for them all.
  template <class Fetch, class Visit>
  __device__ void for_each_quad(const Fetch& fetch, const Visit& visit) const {
    const auto index = [&](int i) { return first + 4 * static_cast<int>(i * kChannelThreads + threadIdx.x); };
    decltype(fetch(0)) fetched[kQuads];
    unrolled<kQuads>([&](int i) { fetched[i] = fetch(min(index(i), part.size() - 4)); });
    unrolled<kQuads>([&](int i) {
      if (index(i) < part.size()) visit(index(i), fetched[i]);
    });
  }

  // The GEMMs take a tall matrix as its transpose.
  __device__ bool is_tall() const { return part.rows > part.columns; }
  __device__ int transposed(int index) const {
    return index % part.columns * part.rows + index / part.columns;
  }
};

template <class T>
struct MuonTask {
  Parameters<T> all;
  const MuonPiece* pieces;
  Pair* squares;  // of each piece: its direction's and its weights'

  // Those of the piece's whole part, for every thread.
  __device__ Pair squares_of(const MuonPiece& piece) const {
    Pair own{};
    for (int i = cuda::lane_index(); i < ceil_div(piece.part.size(), MuonPiece::kValues); i += cuda::kWarp)
      own += squares[piece.first_piece + i];
    return {cuda::warp_sum(own[0]), cuda::warp_sum(own[1])};
  }

  __device__ void store_weights(std::size_t i, const Quad& weights) const {
    store(all.master.parameters + i, weights);
    if constexpr (!std::is_same_v<T, float>) store(all.operands + i, weights.as<T>());
  }
};

// Moves the velocities. A matrix's direction overwrites its gradient, and any other part takes its step.
template <class T>
__global__ void muon_direction_kernel(const __grid_constant__ MuonTask<T> task,
                                      const StepSettings* settings) {
  struct Fetched {
    Quad gradient;
    Quad weight;
    Quad velocity;
  };
  const MuonPiece piece = task.pieces[blockIdx.x];
  const MuonPart& part = piece.part;
  const Parameters<T>& all = task.all;
  cuda::await_previous_kernel();
  const StepSettings step = *settings;
  Pair squares{};
  piece.for_each_quad(
      [&](int index) {
        const std::size_t i = part.offset + index;
        return Fetched{load<4>(all.gradients + i), load<4>(all.master.parameters + i),
                       load<4>(all.master.first + i)};
      },
      [&](int index, Fetched& own) {
        const std::size_t i = part.offset + index;
        unrolled<4>([&](int j) {
          float& x = own.gradient[j] *= step.inverse_scale<T>();
          if (!part.is_orthogonalized)
            return part.step_plainly(all.rule, step.rates, x, own.weight[j], own.velocity[j]);
          x = all.rule.direction(x, own.velocity[j]);
          squares += {x * x, own.weight[j] * own.weight[j]};
        });
        store(all.master.first + i, own.velocity);
        part.is_orthogonalized ? store(all.gradients + i, own.gradient) : task.store_weights(i, own.weight);
      });
  squares = block_sum(squares);
  if (threadIdx.x == 0) task.squares[blockIdx.x] = squares;
}

// These two take only the matrices' pieces, which come first. x is laid out like the weights.
template <class T>
__global__ void muon_normalize_kernel(const __grid_constant__ MuonTask<T> task, MuonValue<T>* x) {
  const MuonPiece piece = task.pieces[blockIdx.x];
  cuda::await_previous_kernel();
  const float factor = NewtonSchulz::first_factor(task.squares_of(piece)[0]);
  x += piece.part.offset;
  piece.for_each_quad(
      [&](int index) { return load<4>(task.all.gradients + piece.part.offset + index); },
      [&](int index, Quad& direction) {
        unrolled<4>([&](int j) { direction[j] *= factor; });
        const auto values = direction.as<MuonValue<T>>();
        if (!piece.is_tall()) return store(x + index, values);
        unrolled<4>([&](int j) { x[piece.transposed(index) + j * piece.part.rows] = values[j]; });
      });
}

template <class T>
__global__ void muon_step_kernel(const __grid_constant__ MuonTask<T> task, const MuonValue<T>* x,
                                 const StepSettings* settings) {
  struct Fetched {
    Quad weight;
    Pack<MuonValue<T>, 4> x;
  };
  const MuonPiece piece = task.pieces[blockIdx.x];
  const MuonPart& part = piece.part;
  cuda::await_previous_kernel();
  const float kept = part.kept(task.all.rule, settings->rates, task.squares_of(piece)[1]);
  const float rate = settings->rates.rate * static_cast<float>(part.gain);
  x += part.offset;
  piece.for_each_quad(
      [&](int index) {
        Fetched own{load<4>(task.all.master.parameters + part.offset + index), load<4>(x + index)};
        if (piece.is_tall())
          unrolled<4>([&](int j) { own.x[j] = x[piece.transposed(index) + j * part.rows]; });
        return own;
      },
      [&](int index, Fetched& own) {
        unrolled<4>(
            [&](int j) { own.weight[j] = kept * own.weight[j] - rate * static_cast<float>(own.x[j]); });
        task.store_weights(part.offset + index, own.weight);
      });
}

}  // namespace nnladder::v4
