// CIFAR-10 and CIFAR-100 in their binary layout: a record is one label byte (CIFAR-10) or a coarse and a
// fine one (CIFAR-100), then 3x32x32 pixels.
#pragma once

#include <optional>
#include <span>

#include "common/file.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

// The CIFAR set among `files`, or nothing if there is none.
std::optional<Splits> read_cifar_set(std::span<const Path> files);

bool has_cifar_size(std::size_t bytes);

// Appends one file's records to `data`, with numbers for class names.
void parse_cifar(std::span<const std::uint8_t> bytes, const Path& file, Dataset& data);

// The records of one split. Class names come from the meta file beside them, if there is one.
Dataset read_cifar_files(std::span<const Path> files);

}  // namespace nnladder
