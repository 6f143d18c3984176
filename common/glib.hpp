// An owner for the text that GLib's functions return.
#pragma once

#include <glib.h>

#include <memory>

namespace nnladder {

struct FreeGlibText {
  void operator()(gchar* text) const { g_free(text); }
};
using GlibText = std::unique_ptr<gchar, FreeGlibText>;

}  // namespace nnladder
