// Common formats that are not read here. They are known by their bytes, so that a refusal can say what to do.
#pragma once

#include <string>
#include <string_view>

namespace nnladder {

// Throws InputError, naming the format and the way to read it, if the file is one of those.
void refuse_other_formats(std::string_view bytes, const std::string& name);

}  // namespace nnladder
