#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v1 {

// v1.sequential. In FP64 it is the reference that every stage is checked against.
std::unique_ptr<Engine> make_sequential(const Job& job);

// The vector instructions of v1.openmp.
enum class Simd : std::uint8_t { kPortable, kAvx2, kAvx512 };
Simd best_simd();
std::unique_ptr<Engine> make_openmp(const Job& job, Simd simd);

Stages stages();

}  // namespace nnladder::v1
