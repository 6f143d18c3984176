#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v1 {

// v1.sequential. In FP64 it is the reference that every stage is checked against.
std::unique_ptr<Engine> make_sequential(const Job& job);
std::unique_ptr<Predictor> make_sequential_predictor(const PredictorSpec& spec,
                                                     const std::vector<double>& parameters);

// The vector instructions of v1.openmp. A CPU that has one of these has all before it.
enum class Simd : std::uint8_t { kPortable, kAvx2, kAvx512, kAvx512Bf16, kAmx };
Simd best_simd();
std::unique_ptr<Engine> make_openmp(const Job& job, Simd simd);
Stage openmp_stage(Simd simd);
std::unique_ptr<Predictor> make_openmp_predictor(const PredictorSpec& spec,
                                                 const std::vector<double>& parameters, Simd simd);

Stages stages();

}  // namespace nnladder::v1
