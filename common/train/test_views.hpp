// Test-time augmentation.
#pragma once

#include "common/data/schema.hpp"
#include "common/train/predictor.hpp"

namespace nnladder {

// Gives the mean of another predictor's logits over several views of each picture.
class AveragingPredictor final : public Predictor {
 public:
  // `plain` must outlive this. Throws InputError if the views do not suit its input.
  AveragingPredictor(Predictor& plain, const TestViews& views);

  std::string device() const override { return plain_.device(); }

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override;

  Predictor& plain_;
  TestViews views_;
};

inline TestViews views_of(const Schema& schema) { return {schema.test_flip, schema.test_shift}; }
inline void set_views(Schema& schema, const TestViews& views) {
  schema.test_flip = views.flip;
  schema.test_shift = views.shift;
}

// Throws InputError, naming the setting, unless the shape is that of a picture which the shift leaves in
// sight.
void require_picture(const char* setting_name, const Shape& input, int shift = 0);

}  // namespace nnladder
