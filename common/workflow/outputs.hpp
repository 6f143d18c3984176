// Checks, before any training, that a run's files can be written and destroy nothing.
#pragma once

#include "common/file_lock.hpp"
#include "common/message.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// Throws InputError, which starts with `what`, if the path holds anything but weights that nnladder wrote.
void require_own_weights(const Path& path, const Message& what);

// `path` is the value of `setting_name`; empty is fine. Throws InputError if it cannot be written, or holds
// anything but an earlier output of its kind. Of checkpoints, only the one resumed may be written over.
void require_harmless(const std::string& path, const char* setting_name, const Config& config);

// The same for the checkpoint that the run will write, which no other run can then have while this lives.
[[nodiscard]] std::optional<FileLock> claim_checkpoint(const Config& config);

}  // namespace nnladder
