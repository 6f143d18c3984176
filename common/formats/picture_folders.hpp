// A folder a class of PNG and JPEG files, as torchvision's ImageFolder reads it.
#pragma once

#include "common/file.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

bool has_picture_name(const Path& file);

// `folder` holds the class folders, or train/ and test/ (or val/) that do. Nothing if it holds no pictures.
std::optional<Splits> read_picture_folders(const Path& folder, const ReadOptions& options);

}  // namespace nnladder
