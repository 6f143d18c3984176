#pragma once

#include "common/train/predictor.hpp"

namespace nnladder {

// Gives the mean of another predictor's logits for a picture and for its mirror image.
class MirroringPredictor final : public Predictor {
 public:
  // `plain` must outlive this.
  explicit MirroringPredictor(Predictor& plain);

  std::string device() const override { return plain_.device(); }

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override;

  Predictor& plain_;
};

// Throws InputError, naming the setting, unless the shape is that of a picture.
void require_picture(const char* setting_name, const Shape& input);

}  // namespace nnladder
