// CIFAR-10 and CIFAR-100 in their binary layout: a record is one label byte (CIFAR-10) or a coarse and a
// fine one (CIFAR-100), then 3x32x32 pixels.
#pragma once

#include <optional>
#include <span>

#include "common/data/splits.hpp"
#include "common/file.hpp"

namespace nnladder {

// The CIFAR set among `files`, or nothing if there is none.
std::optional<Splits> read_cifar_set(std::span<const Path> files);

// The records of one split. Class names come from the meta file beside them, if there is one.
Dataset read_cifar_files(std::span<const Path> files);

}  // namespace nnladder
