#include "common/formats/encoding.hpp"

#include "common/error.hpp"
#include "common/glib.hpp"
#include "common/text.hpp"

namespace nnladder {

// No statistical detector is asked. A table has too few words for one, and it would take a short file to
// predict for another language than the file that was trained on.
Bytes to_utf8(Bytes text, std::string encoding, const std::string& name) {
  const std::string_view given = as_text(text);
  if (encoding.empty() && is_utf8(given)) return text;
  if (encoding.empty() && !starts_as_utf16(given) && given.find('\0') != std::string_view::npos)
    throw InputError(name +
                     ": has zero bytes, so it is not text, nor IDX, CIFAR or npz data; for UTF-16 without a "
                     "byte-order mark, give " +
                     setting("encoding") + " utf-16le");
  if (encoding.empty()) encoding = starts_as_utf16(given) ? "UTF-16" : "WINDOWS-1252";
  gsize size = 0;
  const GlibText converted(g_convert(reinterpret_cast<const char*>(text.data()), std::ssize(text), "UTF-8",
                                     encoding.c_str(), nullptr, &size, nullptr));
  if (!converted)
    throw InputError(name + ": is not text in " + encoding + "; save it as UTF-8, or give its " +
                     setting("encoding") + ", such as cp1250 or shift_jis");
  return {converted.get(), converted.get() + size};
}

}  // namespace nnladder
