// Pictures in folders: one folder for each class, as torchvision's ImageFolder reads them, or loose.
#pragma once

#include "common/formats/splits.hpp"

namespace nnladder {

bool has_picture_name(const Path& file);  // also of a format that can only be named

// Adds the picture as a sample for the model, named by its path. Throws InputError if it cannot be read.
void add_picture(const Path& file, const Schema& model, bool prepares, Dataset& data);

// Every picture under the folder, for `options.like`. Files that cannot be read are left out, and named.
Dataset read_loose_pictures(const Path& folder, const ReadOptions& options, Notes& notes);

// `folder` holds the class folders, or folders of splits that do. Nothing if it holds no pictures.
std::optional<Splits> read_picture_folders(const Path& folder, const ReadOptions& options);

}  // namespace nnladder
