// Finding a trained model's columns in another file. Nothing is guessed here.
#pragma once

#include <optional>

#include "common/formats/roles.hpp"

namespace nnladder {

// Empty if the file has no such columns.
Positions label_named_as_in_training(const Columns& columns, const Schema& model);

// Empty if the file has no names to go by, and is not laid out as the training file was.
std::optional<Roles> roles_for_model(const Columns& columns, const ReadOptions& options, const Schema& model);

}  // namespace nnladder
