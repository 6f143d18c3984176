#include "common/formats/safetensors.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "common/error.hpp"
#include "common/json.hpp"

namespace nnladder {
namespace {

static_assert(std::endian::native == std::endian::little);
using nlohmann::json;

constexpr std::size_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

template <class T>
T read_value(const std::uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void append(Bytes& bytes, T value) {
  bytes.resize(bytes.size() + sizeof value);
  std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
}

double read_f16(const std::uint8_t* bytes) {
  const int bits = read_value<std::uint16_t>(bytes);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

double read_bf16(const std::uint8_t* bytes) {
  return std::bit_cast<float>(std::uint32_t{read_value<std::uint16_t>(bytes)} << 16U);
}

struct Encoding {
  std::size_t bytes;
  double (*read)(const std::uint8_t*);
};

// `unclaimed` counts down the bytes of `data`, so that overlapping tensors cannot multiply its size.
StoredTensor parse_tensor(const json& entry, std::span<const std::uint8_t> data, std::size_t& unclaimed) {
  static const std::map<std::string, Encoding> kEncodings = {
      {"F64", {8, read_value<double>}},
      {"F32", {4, [](const std::uint8_t* bytes) -> double { return read_value<float>(bytes); }}},
      {"F16", {2, read_f16}},
      {"BF16", {2, read_bf16}}};
  const auto type = entry.at("dtype").get<std::string>();
  if (!kEncodings.contains(type)) {
    throw InputError(fmt::format("has the type {}; F64, F32, F16 and BF16 can be read", type));
  }
  const Encoding& encoding = kEncodings.at(type);
  StoredTensor tensor{entry.at("shape").get<std::vector<std::int64_t>>(), {}};
  const auto begin = entry.at("data_offsets").at(0).get<std::size_t>();
  const auto end = entry.at("data_offsets").at(1).get<std::size_t>();
  if (end > data.size()) {
    throw InputError(fmt::format("ends at byte {} of {}; is the file cut off?", end, data.size()));
  }
  auto bytes = static_cast<double>(encoding.bytes);
  for (const std::int64_t side : tensor.shape) bytes *= static_cast<double>(side);
  if (begin > end || bytes != static_cast<double>(end - begin) || end - begin > unclaimed) {
    throw InputError("has a shape that disagrees with its place in the file");
  }
  unclaimed -= end - begin;
  tensor.values.reserve((end - begin) / encoding.bytes);
  for (std::size_t at = begin; at < end; at += encoding.bytes)
    tensor.values.push_back(encoding.read(&data[at]));
  return tensor;
}

}  // namespace

Safetensors parse_safetensors(std::span<const std::uint8_t> bytes, const std::string& name) {
  if (as_text(bytes).starts_with("PK\3\4")) {
    throw InputError(fmt::format(
        "{}: is a zip archive, such as torch.save writes; save it with safetensors.torch.save_file", name));
  }
  if (bytes.size() <= kLengthBytes || bytes[kLengthBytes] != '{') {
    throw InputError(fmt::format("{}: is not a safetensors file", name));
  }
  const auto length = read_value<std::uint64_t>(bytes.data());
  if (length > bytes.size() - kLengthBytes) {
    throw InputError(fmt::format("{}: is cut off inside its safetensors header", name));
  }
  const std::span<const std::uint8_t> data = bytes.subspan(kLengthBytes + length);
  std::size_t unclaimed = data.size();
  Safetensors file;
  try {
    const json header = json::parse(as_text(bytes.subspan(kLengthBytes, length)));
    for (const auto& [key, entry] : header.items()) {
      if (key == kMetadataKey) {
        if (!entry.is_null()) entry.get_to(file.metadata);
        continue;
      }
      if (key.ends_with(".num_batches_tracked")) continue;  // an integer that PyTorch keeps, and does not use
      try {
        file.tensors[key] = parse_tensor(entry, data, unclaimed);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: tensor '{}' {}", name, key, error.what()));
      }
    }
  } catch (const json::exception&) {
    throw InputError(fmt::format("{}: its safetensors header is damaged", name));
  }
  return file;
}

Bytes serialize(const Safetensors& file, bool as_f64) {
  json header = {{kMetadataKey, file.metadata}};
  std::size_t size = 0;
  for (const auto& [key, tensor] : file.tensors) {
    const std::size_t end = size + tensor.values.size() * (as_f64 ? sizeof(double) : sizeof(float));
    header[key] = {{"dtype", as_f64 ? "F64" : "F32"}, {"shape", tensor.shape}, {"data_offsets", {size, end}}};
    size = end;
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');  // aligns the values

  Bytes bytes;
  bytes.reserve(kLengthBytes + text.size() + size);
  append<std::uint64_t>(bytes, text.size());
  bytes.insert(bytes.end(), text.begin(), text.end());
  for (const auto& [key, tensor] : file.tensors) {
    for (const double value : tensor.values) {
      as_f64 ? append(bytes, value) : append(bytes, static_cast<float>(value));
    }
  }
  return bytes;
}

}  // namespace nnladder
