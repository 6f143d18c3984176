// Whitening, identity filters, Muon's orthogonalization, and how the preset adapts.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "common/error.hpp"
#include "common/train/whitening.hpp"
#include "common/workflow/config.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/sequential/layers.hpp"
#include "v1_cpu_sequential/sequential/muon.hpp"

namespace nnladder::test {
namespace {

// Each pixel is the one before it plus a little noise, as in a photograph.
Dataset smooth_pictures(const Shape& shape, int count, double unit, double offset) {
  Dataset data;
  data.shape = shape;
  data.count = count;
  Random random(5);
  for (int sample = 0; sample < count; ++sample) {
    double value = random.normal();
    for (int i = 0; i < shape.size(); ++i) {
      value = 0.98 * value + 0.2 * random.normal();
      data.floats.edit().push_back(static_cast<float>(unit * value + offset));
    }
  }
  return data;
}

// The first layer's outputs, as [output][sample and pixel].
std::vector<std::vector<double>> whitened(const Model& model, const Dataset& data) {
  std::vector<double> parameters(model.parameter_count);
  fit_whitening(model, data, parameters);
  const Layer& layer = model.layers.front();
  std::vector<std::vector<double>> outputs(layer.out.channels);
  std::vector<double> y(layer.out.size());
  for (std::size_t at = 0; at < data.floats.size(); at += layer.in.size()) {
    const std::vector<double> x(data.floats.data() + at, data.floats.data() + at + layer.in.size());
    v1::forward(layer, parameters.data(), x.data(), y.data());
    for (std::size_t i = 0; i < y.size(); ++i) outputs[i * outputs.size() / y.size()].push_back(y[i]);
  }
  return outputs;
}

double mean_product(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

TEST(Whitening, GivesUnrelatedOutputsOfVarianceOneOnAnyScale) {
  const Shape shape{3, 6, 7};
  for (const auto& [layers, unit, offset] : {std::tuple{"whiten2,dense2", 1.0, 0.0},
                                             {"whiten3,dense2", 1e-3, 0.05},
                                             {"whiten1,dense2", 200.0, -900.0}}) {
    const auto outputs = whitened(parse_model(layers, shape), smooth_pictures(shape, 1024, unit, offset));
    const std::size_t half = outputs.size() / 2;
    const std::vector<double> ones(outputs[0].size(), 1);
    for (std::size_t i = 0; i < half; ++i) {
      EXPECT_NEAR(mean_product(outputs[i], ones), 0, 0.05) << layers;
      EXPECT_EQ(outputs[i][9], -outputs[half + i][9]);
      for (std::size_t j = 0; j < half; ++j)
        EXPECT_NEAR(mean_product(outputs[i], outputs[j]), i == j ? 1 : 0, 0.1) << layers;
    }
  }
}

TEST(Whitening, LeavesBlankPicturesAtZero) {
  const Shape shape{1, 4, 4};
  for (const double level : {0.0, 0.7}) {
    for (const auto& output :
         whitened(parse_model("whiten2,dense2", shape), smooth_pictures(shape, 3, 0, level)))
      EXPECT_NEAR(output[0], 0, 1e-6);
  }
}

TEST(Whitening, IsRefusedWhereItCannotBeFitted) {
  EXPECT_REFUSAL(parse_model("conv3k1,whiten2,dense2", {3, 8, 8}), InputError, "it must come first");
  EXPECT_REFUSAL(parse_model("whiten5,dense2", {3, 8, 8}), InputError,
                 "patches of up to 48 values, not 3x5x5");
  EXPECT_REFUSAL(parse_model("whiten1,dense2", {5, 8, 8}), InputError, "up to 4 channels");
  EXPECT_REFUSAL(parse_model("whiten2,globalavg", {1, 8, 8}), InputError, "nothing to train");
}

TEST(Dirac, PassesEachChannelOn) {
  const Model model = parse_model("conv5k3p1,dense2", {3, 4, 5});
  const std::vector<double> parameters = initial_state(model, Initialization::kDirac, 1).parameters;
  std::vector<double> x(60);
  std::iota(x.begin(), x.end(), 1);
  std::vector<double> y(100);
  v1::forward(model.layers[0], parameters.data(), x.data(), y.data());
  EXPECT_EQ(std::vector(y.begin(), y.begin() + 60), x);
  EXPECT_NE(y.back(), 0);
}

TEST(Muon, StepsAsFarInAFaintDirectionAsInAStrongOne) {
  const Model model = parse_model("dense3,dense2", {3, 1, 1});
  const Recipe recipe{.optimizer = Optimizer::kMuon};
  std::vector<double> gradients(model.parameter_count);
  std::vector<double> weights = gradients;
  std::vector<double> velocities = gradients;
  gradients[0] = 100;
  gradients[4] = -5;
  v1::SequentialMuon<double>(model, recipe)
      .step(UpdateRule<double>(recipe), {1, 0, 0}, gradients.data(), weights.data(), velocities.data());
  EXPECT_NEAR(weights[0], -1, 0.35);
  EXPECT_NEAR(weights[4], 1, 0.35);
  EXPECT_EQ(weights[8], 0);
}

TEST(Muon, TakesItsOptionsWithItWhenTheOptimizerChanges) {
  const Recipe preset = find_preset("airbench", Shape{3, 32, 32}).value_or(Preset()).recipe;
  const Recipe sgd = changed(preset, {.optimizer = Optimizer::kSgd});
  EXPECT_EQ(std::tuple(sgd.rate, sgd.nesterov, sgd.norm_rate_factor), std::tuple(0.1, false, 1.0));
  const Recipe muon = changed(Recipe(), {.optimizer = Optimizer::kMuon});
  EXPECT_EQ(std::tuple(muon.rate, muon.momentum, muon.nesterov), std::tuple(0.02, 0.9, true));
  EXPECT_REFUSAL(changed(Recipe(), {.nesterov = true}), InputError, "above 0");
  EXPECT_REFUSAL(changed(Recipe(), {.optimizer = Optimizer::kAdam, .nesterov = true}), InputError,
                 "is SGD's");
  EXPECT_REFUSAL(changed(Recipe(), {.norm_rate_factor = 9}), InputError, "is Muon's");
}

TEST(Airbench, FitsAnyPictures) {
  Random random(8);
  for (int i = 0; i < 200; ++i) {
    const Shape shape{random.between(1, 6), random.between(2, 130), random.between(2, 130)};
    const Preset preset = find_preset("airbench", shape).value_or(Preset());
    const Model model = parse_model(preset.layers(random.between(2, 300)), shape);
    const Shape& last = model.layers[model.layers.size() - 2].in;
    const int side = std::min(shape.height, shape.width);
    EXPECT_LE(std::min(last.height, last.width), 5) << describe(shape);
    EXPECT_LT(std::max(preset.recipe.augmentation.shift, preset.test_views.shift), side);
    EXPECT_EQ(preset.recipe.augmentation.flip, shape.channels > 1);
    EXPECT_EQ(preset.recipe.augmentation.shift > 0, side >= 16);
  }
}

TEST(Airbench, HasARecipeForEachSize) {
  const Preset preset = find_preset("airbench", Shape{3, 32, 32}).value_or(Preset());
  for (const auto& [samples, batch, epochs] :
       {std::tuple{50'000, 1320, 9}, {4000, 165, 37}, {100, 165, 100}}) {
    EXPECT_EQ(preset.recipe_for(samples).batch, batch);
    EXPECT_EQ(preset.recipe_for(samples).epochs, epochs);
  }
  EXPECT_EQ(find_preset("airbench", Shape{3, 96, 96}).value_or(preset).recipe.batch, 165);
}

}  // namespace
}  // namespace nnladder::test
