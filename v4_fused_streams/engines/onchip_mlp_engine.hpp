#pragma once

#include <memory>
#include <string>

#include "common/train/engine.hpp"

namespace nnladder::v4::mlp {

// Why the job or the card is outside v4.onchip's range for MLPs; empty if it is inside.
std::string obstacle(const Job& job);

std::unique_ptr<Engine> make_engine(const Job& job);

}  // namespace nnladder::v4::mlp
