#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/formats/npz.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

// In a header such as {'descr': '<i8', 'fortran_order': False, 'shape': (3, 4), }: the text after the key.
std::string_view after_key(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

ElementType parse_type(std::string_view text, const std::string& name) {
  using Kind = ElementType::Kind;
  if (text.size() >= 5 && text[4] == text[0]) {
    const int bytes = text[3] - '0';
    const bool big_endian = text[1] == '>';
    const bool wide = bytes == 4 || bytes == 8;
    if (text[2] == 'f' && wide) return {Kind::kFloat, bytes, big_endian};
    if ((text[2] == 'u' || text[2] == 'i' || text[2] == 'b') && (wide || bytes == 1 || bytes == 2)) {
      return {text[2] == 'u' ? Kind::kUnsigned : Kind::kSigned, bytes, big_endian};
    }
  }
  if (text.substr(0, 4).find('O') != std::string_view::npos) {
    throw InputError(fmt::format("{}: is an object array; save it with a numeric dtype", name));
  }
  throw InputError(fmt::format("{}: has the dtype {}; integers, float32 and float64 can be read", name,
                               text.substr(0, std::min<std::size_t>(text.find(','), 20))));
}

void to_row_major(Array& array) {
  const std::size_t size = array.type.bytes;
  Bytes reordered(array.data.size());
  for (std::size_t to = 0; to < reordered.size() / size; ++to) {
    std::size_t from = 0;
    std::size_t rest = to;
    for (std::size_t axis = array.dimensions.size(); axis-- > 0; rest /= array.dimensions[axis]) {
      from = from * array.dimensions[axis] + rest % array.dimensions[axis];
    }
    std::copy_n(&array.data[from * size], size, &reordered[to * size]);
  }
  array.data = std::move(reordered);
}

}  // namespace

Array parse_npy(Bytes bytes, const std::string& name) {
  const auto damaged = [&] { return InputError(fmt::format("{}: its .npy header is damaged", name)); };
  if (bytes.size() < 12 || !as_text(bytes).starts_with("\x93NUMPY")) throw damaged();
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = start; i-- > 8;) length = length * 256 + bytes[i];
  if (length > bytes.size() - start) throw damaged();
  const std::string_view header = as_text(bytes).substr(start, length);

  Array array{name, parse_type(after_key(header, "descr"), name), {}, {}};
  const bool column_major = after_key(header, "fortran_order").starts_with("True");
  const std::string_view shape = after_key(header, "shape");
  if (!shape.starts_with('(')) throw damaged();
  for (std::string& side : split(shape.substr(1, shape.find(')') - 1), ',')) {
    if (side.ends_with('L')) side.pop_back();  // Python 2
    const auto value = parse_number<std::uint32_t>(side);
    if (!value && !side.empty()) throw damaged();
    if (value) array.dimensions.push_back(*value);
  }
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(start + length));
  array.data = std::move(bytes);
  validate(array);
  if (column_major) to_row_major(array);
  return array;
}

}  // namespace nnladder
