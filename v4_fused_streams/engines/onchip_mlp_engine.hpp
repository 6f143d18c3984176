#pragma once

#include <memory>
#include <string>

#include "common/train/engine.hpp"

namespace nnladder::v4::mlp {

// Why the card cannot train any MLP, or one that is inside v4.onchip's range; empty if it can.
std::string obstacle(int device);
std::string obstacle(const Job& job);

std::unique_ptr<Engine> make_engine(const Job& job);

}  // namespace nnladder::v4::mlp
