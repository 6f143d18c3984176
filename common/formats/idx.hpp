// IDX, the format of MNIST and its relatives.
#pragma once

#include <optional>
#include <span>

#include "common/formats/array.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

Array parse_idx(Bytes bytes, const std::string& name);

// The IDX set among `files`, or nothing if there is none. If there are several, `chosen` must be an
// image file of one.
std::optional<Splits> read_idx_set(std::span<const Path> files, const ReadOptions& options,
                                   const Path& chosen = {});

// The images in `file`, with the labels that lie among `files`.
std::optional<Dataset> read_idx_split(std::span<const Path> files, const ReadOptions& options,
                                      const Path& file);

}  // namespace nnladder
