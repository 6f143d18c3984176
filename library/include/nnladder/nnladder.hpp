// nnladder as a library: load data, train, predict. Build with `pkg-config --cflags --libs nnladder`.
// Failures are std::runtime_error, with the message that the command line would print.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace nnladder {

// Training samples and test samples. Copies share them.
class Data {
 public:
  // Anything that `nnladder train --data` reads, or "mnist". `label` is as for --label.
  static Data load(const std::string& path, const std::string& label = "");

  int size() const;  // training samples
  int test_size() const;
  std::vector<float> test_sample(int index) const;  // as Network::predict takes it

 private:
  friend class Network;
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

// What is left unset follows the preset, as on the command line.
struct Settings {
  std::string model = "mlp";
  std::string stage = "auto";
  std::optional<int> epochs;
  std::optional<int> batch;
  std::optional<double> learning_rate;
  std::uint64_t seed = 0;
};

struct Prediction {
  std::string label;  // empty for real-valued targets
  double probability = 0;
  std::vector<double> values;  // the logits, or the predicted targets
};

class Network {
 public:
  static Network train(const Data& data, const Settings& settings = {});
  static Network load(const std::string& path);
  void save(const std::string& path) const;

  // One sample after another, in the training data's own units: pixels are 0 to 255.
  std::vector<Prediction> predict(const std::vector<float>& features) const;
  double test_accuracy(const Data& data) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace nnladder
