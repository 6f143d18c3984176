// Which values v4 stores in training, and so rounds. Its rule is written out again here, as patterns.
#pragma once

#include <regex>
#include <string>
#include <vector>

#include "common/model/model.hpp"

namespace nnladder::test {

// A layer's place in its fused layer. Only what passes between those is stored.
struct Place {
  bool starts;
  bool ends;
  bool is_pointwise;
};

// A letter a layer: dense, convolution, pool2, another max pool (m), average pool (v), relu, linear (i),
// another activation (a), softmax, gelu, batch norm, dropout (x), and a residual's sum (+).
inline std::string outline(const Model& model) {
  std::string letters;
  for (const Layer& layer : model.layers) {
    char letter = "dcpasvgbx+"[static_cast<int>(layer.kind)];
    if (letter == 'p' && layer.kernel != 2) letter = 'm';
    if (letter == 'a') letter = "iraa"[static_cast<int>(layer.activation)];
    letters += letter;
  }
  return letters;
}

inline std::vector<Place> places_in_fused_layers(const Model& model) {
  static const std::regex kPooledNorm(R"(bi*(rp|pr?)\+?)");  // straight behind a GEMM
  static const std::regex kPointwise(R"((bi*[rag]?|g)x?\+?|x\+?|\+)");
  static const std::regex kOther("ci*(rpx?|ap|pi*(rx?|a)?)|[cdpmvi]i*(rx?|a)?|rx?|a|s");
  const std::string letters = outline(model);
  std::vector<Place> places;
  while (places.size() < letters.size()) {
    const std::size_t first = places.size();
    std::size_t end = first + 1;  // nothing is fused across the start of a residual
    while (end < letters.size() && model.layers[end].opens == 0) ++end;
    const std::string rest = letters.substr(first, end - first);
    std::smatch found;
    const auto begins = [&](const std::regex& pattern) {
      return std::regex_search(rest, found, pattern, std::regex_constants::match_continuous);
    };
    const bool follows_gemm = first > 0 && !model.layers[first - 1].has_biases;
    const bool is_pointwise = (follows_gemm && begins(kPooledNorm)) || begins(kPointwise);
    if (!is_pointwise) begins(kOther);
    for (int i = 0; i < found.length(); ++i)
      places.push_back({i == 0, i + 1 == found.length(), is_pointwise});
  }
  return places;
}

}  // namespace nnladder::test
