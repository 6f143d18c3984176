#include "common/model/model.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "common/error.hpp"
#include "common/formats/weights_file.hpp"
#include "common/model/layout.hpp"
#include "common/model/state.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

constexpr Shape kDigit{1, 28, 28};

TEST(Model, HasPyTorchsNamesAndShapes) {
  const Model model = parse_model("conv24k5, pool2,ReLU,conv32k3s2p1,dense10", kDigit);
  std::vector<std::string> names;
  for (const Tensor& tensor : model.tensors()) names.push_back(tensor.name);
  EXPECT_EQ(names,
            (std::vector<std::string>{"0.weight", "0.bias", "3.weight", "3.bias", "5.weight", "5.bias"}));
  EXPECT_EQ(model.tensors()[2].shape, (std::vector<std::int64_t>{32, 24, 3, 3}));
  EXPECT_EQ(model.tensors()[4].shape, (std::vector<std::int64_t>{10, 1152}));
  EXPECT_EQ(model.text(), "conv24k5,pool2,relu,conv32k3s2p1,dense10");
}

TEST(Model, NestsResidualsAsPyTorchDoes) {
  const char* text = "conv2k3,bn,res(res(relu,conv2k1),bn),globalavg,res(dropout0.25,dense2),dense3";
  const Model model = parse_model(text, kDigit);
  std::string names;
  for (const Tensor& tensor : model.tensors()) names += tensor.name + " ";
  EXPECT_EQ(
      names,
      "0.weight 1.weight 1.bias 1.running_mean 1.running_var 2.0.1.weight 2.0.1.bias 2.1.weight 2.1.bias "
      "2.1.running_mean 2.1.running_var 5.1.weight 5.1.bias 6.weight 6.bias ");
  EXPECT_EQ(model.text(), text);
}

TEST(Model, NamesTheLayerThatDoesNotFit) {
  for (const auto& [layers, message] : std::vector<std::pair<const char*, const char*>>{
           {"conv4k5,pool8,conv4k5,dense2", "layer 3 'conv4k5': its 5x5 window does not fit its 4x3x3 input"},
           {"dense8,pool2,dense2", "layer 2 'pool2': it takes an image"},
           {"conv2k3", "ends in a 2x26x26 image"},
           {"softmax,dense2", "it takes a vector, but its input is 1x28x28"},
           {"dense0", "its width must be from 1"},
           {"dense99999999999999999999", "its width must be from 1"},
           {"conv1k3s0,dense2", "its stride"},
           {"dense100000,dense100000", "parameters; the limit is"},
           {"dense8,,dense2", "layer 2 '': unknown"},
           {"dense8,res(relu,dense8", "layer 2 'res(relu': its 'res(' is never closed"},
           {"dense8,res(relu),tanh),dense8", "layer 3 'tanh)': its ')' closes no 'res('"},
           {"res(),dense2", "layer 1 'res()': a residual needs a layer"},
           {"conv4k3,res(conv4k3,relu),dense2",
            "layer 3 'relu)': the residual that ends here takes 4x26x26 but gives 4x24x24"},
           {"res(res(res(res(res(res(res(res(res(relu))))))))),dense2", "nested only 8 deep"},
           {"globalavg,res(conv1k1,dense1)", "layer 3 'dense1)': a residual cannot hold both"},
           {"dense8,globalmax", "layer 2 'globalmax': it takes an image"},
           {"dense8,dropout1,dense2", "layer 2 'dropout1': the share that it drops"},
           {"dropout,dense2", "the share that it drops"},
           {"dropoutnan,dense2", "the share that it drops"},
           {"pool28", "nothing to train"}}) {
    EXPECT_REFUSAL(parse_model(layers, kDigit), InputError, message);
  }
}

TEST(Model, StartsWithHeBeforeReluAndXavierOtherwise) {
  const Model model = parse_model("conv64k5,pool2,relu,dense100,tanh,dense50", kDigit);
  const auto deviation = [&](Initialization method, std::size_t index) {
    const State state = initial_state(model, method, 1);
    const Tensor tensor = model.tensors()[index];
    double sum = 0;
    for (std::size_t i = 0; i < tensor.size; ++i) sum += std::pow(state.parameters[tensor.offset + i], 2);
    return std::sqrt(sum / static_cast<double>(tensor.size));
  };
  EXPECT_NEAR(deviation(Initialization::kByActivation, 0), std::sqrt(2.0 / 25), 0.015);
  EXPECT_NEAR(deviation(Initialization::kByActivation, 4), std::sqrt(2.0 / 150), 0.004);
  EXPECT_NEAR(deviation(Initialization::kHe, 4), std::sqrt(2.0 / 100), 0.004);
  EXPECT_NEAR(deviation(Initialization::kXavier, 0), std::sqrt(2.0 / (25 + 64 * 25)), 0.002);
  EXPECT_EQ(deviation(Initialization::kByActivation, 1), 0);
}

TEST(Layout, UnpacksWhatItPacked) {
  for (int seed = 0; seed < 40; ++seed) {
    const Problem problem(random_case(seed));
    const Layout layout(problem.job.model, 1,
                        {1 << seed % 4, seed % 3 == 0 ? InputIm2col::kWhole : InputIm2col::kNone,
                         seed % 5 < 2 ? 1 << seed % 4 : 1, seed % 7 < 3});
    EXPECT_EQ(layout.unpack(layout.pack<float>(problem.start.parameters)), problem.start.parameters)
        << problem.name;
  }
}

TEST(Layout, RefusesABatchBeyondItsIndices) {
  EXPECT_REFUSAL(Layout(parse_model("conv64k1,dense2", kDigit), 60000, {}), InputError, "smaller `batch`");
}

class Weights : public testing::Test {
 protected:
  void save(const std::vector<std::string>& classes, bool as_f64) const {
    Schema schema;
    schema.shape = model.input();
    schema.classes = classes;
    save_contents(path, weights_contents(model, schema, parameters), as_f64);
  }

  TemporaryFolder folder;
  Path path = folder.path() / "w.safetensors";
  Model model = parse_model("conv2k3,relu,dense2", {3, 4, 5});
  std::vector<double> parameters = initial_state(model, Initialization::kHe, 0).parameters;
};

TEST_F(Weights, ComeBackWithTheirMetadata) {
  parameters[0] = 0.1;  // not a float
  save({"cat", "a \"dog\""}, true);
  const WeightsFile file(path);
  EXPECT_EQ(file.parameters(model), parameters);
  EXPECT_EQ(file.layers(), "conv2k3,relu,dense2");
  EXPECT_EQ(file.schema().value_or(Schema()).shape, (Shape{3, 4, 5}));
  EXPECT_EQ(file.schema().value_or(Schema()).classes, (std::vector<std::string>{"cat", "a \"dog\""}));
  save({}, false);
  EXPECT_EQ(WeightsFile(path).parameters(model)[0], 0.1F);
}

TEST_F(Weights, MustFitTheModel) {
  save({}, false);
  EXPECT_REFUSAL(WeightsFile(path).parameters(parse_model("conv2k3,relu,dense5", {3, 4, 5})), InputError,
                 "'3.weight' is [2, 12], but the model needs [5, 12]");
  EXPECT_REFUSAL(WeightsFile(path).parameters(parse_model("conv2k3,dense2", {3, 4, 5})), InputError,
                 "lacks the tensor '2.weight'");
  EXPECT_REFUSAL(WeightsFile(path).parameters(parse_model("conv2k3", {3, 3, 3})), InputError,
                 "no place for the tensor");
}

TEST_F(Weights, SayTheirWidthAndRefuseANegativeVariance) {
  for (const auto& [layers, outputs] :
       {std::pair{"bn,globalavg", 3}, {"bn,dense7,res(dense9,bn,dense7),dense2,bn", 2}}) {
    model = parse_model(layers, {3, 4, 5});
    parameters = initial_state(model, Initialization::kHe, 0).parameters;
    parameters.back() = -1;
    save({}, false);
    EXPECT_EQ(WeightsFile(path).outputs(), outputs);
    EXPECT_REFUSAL(WeightsFile(path).parameters(model), InputError, "running_var' holds a negative variance");
  }
}

TEST_F(Weights, AreNeverOverwrittenWithNan) {
  save({}, false);
  const Bytes before = read_file(path);
  parameters.back() = NAN;
  EXPECT_REFUSAL(save({}, false), std::runtime_error, "was not written");
  EXPECT_EQ(read_file(path), before);
}

TEST_F(Weights, AreRefusedWhereverTheFileIsCut) {
  save({}, false);
  const Bytes whole = read_file(path);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(parse_safetensors(std::span(whole).first(size), "w"), InputError) << size;
  }
}

TEST(Safetensors, ReadsHalfPrecision) {
  const std::string header = R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"BF16","shape":[1],"data_offsets":[4,6]}})";
  Bytes bytes(8);
  bytes[0] = static_cast<std::uint8_t>(header.size());
  for (const char c : header) bytes.push_back(c);
  for (const int byte : {0x00, 0xc1, 0x01, 0x00, 0xc0, 0x3f}) bytes.push_back(byte);
  const Safetensors file = parse_safetensors(bytes, "w");
  EXPECT_EQ(file.tensors.at("h").values, (std::vector{-2.5, 0x1p-24}));
  EXPECT_EQ(file.tensors.at("b").values, std::vector{1.5});
}

TEST(InitialState, IsTheSequenceThatOneThreadWouldDraw) {
  const Model model = parse_model("dense300,relu,dense2", {200, 1, 1});
  const State state = initial_state(model, Initialization::kHe, 7);
  Random random(7);
  for (const Layer& layer : model.layers) {
    for (std::size_t i = layer.weights; layer.has_parameters() && i < layer.biases; ++i)
      ASSERT_EQ(state.parameters[i], static_cast<float>(std::sqrt(2.0 / layer.fan_in) * random.normal()))
          << i;
  }
}

}  // namespace
}  // namespace nnladder::test
