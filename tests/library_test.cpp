// The installed interface, through the public header alone.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <future>
#include <nnladder/nnladder.hpp>

#include "common/random.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

using Error = std::runtime_error;
constexpr int kSamples = 300;

// Three clouds of points far from the origin, and a real-valued target.
struct Points {
  std::vector<float> features;
  std::vector<std::string> labels;
  std::vector<float> targets;

  explicit Points(std::uint64_t seed = 0) {
    Random random(seed);
    for (int i = 0; i < kSamples; ++i) {
      const auto x = static_cast<float>(100 + 10 * (i % 3) + random.normal());
      const auto y = static_cast<float>(random.normal());
      features.insert(features.end(), {x, y});
      labels.emplace_back(std::array{"ash", "birch", "cedar"}.at(i % 3));
      targets.push_back(3 * x - 20 * y);
    }
  }
  Data classes() const { return Data::with_labels(features, {2}, labels); }
  Data numbers() const { return Data::with_targets(features, {2}, targets); }
};

Settings brief(int epochs = 3) {
  Settings settings;
  settings.model = "dense16,tanh,dense3";
  settings.epochs = epochs;
  settings.batch = 20;
  return settings;
}

Bytes contents_of(const Network& network) {
  const TemporaryFolder folder;
  network.save(folder.path() / "w");
  return read_file(folder.path() / "w");
}

TEST(Library, KeepsTheInterfaceOfItsFirstRelease) {
  Data data;
  data = Data::load(fixtures() / "format-1.csv", {});
  const Settings settings{"mlp", "auto", 2, 4, 0.01, 7};
  Network network;
  network = Network::train(data, settings);
  const auto [label, probability, values] = network.predict(data.test_sample(0)).front();
  EXPECT_EQ(label, network.classes().at(std::ranges::max_element(values) - values.begin()));
  EXPECT_TRUE(probability > 0 && probability <= 1);
  EXPECT_TRUE(network.predict({}).empty());
  EXPECT_EQ(data.size() + data.test_size(), 12);
  EXPECT_EQ(network.test_accuracy(data), network.report().test.value_or(Scores()).accuracy);
}

TEST(Library, ClassifiesDataFromMemory) {
  const Points unseen(1);
  const Network network = Network::train(Points().classes().tested_on(unseen.classes()));
  EXPECT_EQ(network.classes(), (std::vector<std::string>{"ash", "birch", "cedar"}));
  EXPECT_EQ(network.report().test.value_or(Scores()).accuracy, 1);

  const Network::Predictor predictor = network.predictor();
  const std::vector<int> indices = predictor.classify(unseen.features);
  const std::vector<Prediction> predictions = predictor.predict(unseen.features);
  for (int i = 0; i < kSamples; ++i) {
    ASSERT_EQ(indices.at(i), i % 3);
    ASSERT_EQ(predictions.at(i).label, unseen.labels[i]);
  }
  const Evaluation evaluation = predictor.evaluate(unseen.classes());
  EXPECT_EQ(evaluation.confusion, (std::vector<std::vector<int>>{{100, 0, 0}, {0, 100, 0}, {0, 0, 100}}));
  EXPECT_EQ(evaluation.class_correct, (std::vector{100, 100, 100}));
  EXPECT_FALSE(evaluation.rmse);
}

TEST(Library, RegressesInTheTargetsOwnUnits) {
  const Points unseen(1);
  const Network network = Network::train(Points().numbers());
  const std::vector<Prediction> predictions = network.predict(unseen.features);
  double squares = 0;
  for (int i = 0; i < kSamples; ++i)
    squares += std::pow(predictions.at(i).values.at(0) - unseen.targets[i], 2);
  const Evaluation evaluation = network.predictor().evaluate(unseen.numbers());
  EXPECT_NEAR(evaluation.rmse.value_or(NAN), std::sqrt(squares / kSamples), 1e-3);
  EXPECT_LT(evaluation.rmse.value_or(NAN), 1);  // the targets' own deviation is 32
  EXPECT_FALSE(evaluation.scores.accuracy);
  EXPECT_REFUSAL(network.predictor().classify(unseen.features), Error, "not classes");
}

TEST(Library, GivesATableAnEnsembleThatIsTheMeanOfItsMembers) {
  const Points points;
  Settings settings;
  settings.epochs = 3;
  std::vector<int> ended;
  const Network network = Network::train(
      points.numbers(), settings, {.end_part = [&](int part, int, const Part&) { ended.push_back(part); }});
  std::ranges::sort(ended);
  EXPECT_EQ(ended, (std::vector{0, 1, 2, 3, 4}));
  EXPECT_EQ(network.report().out_of_fold.value_or(Evaluation()).samples, kSamples);
  EXPECT_REFUSAL(network.layers(), Error, "is an ensemble");
  double mean = 0;
  for (const Network& member : network.members()) {
    EXPECT_EQ(member.layers().front().kind, "bins");
    mean += member.predict(points.features).front().values.at(0) * network.shares().at(0);
  }
  EXPECT_NEAR(network.predict(points.features).front().values.at(0), mean, 1e-3);
}

TEST(Library, TakesPixelsAsBytesOrFloats) {
  const Data mnist = Data::load("mnist");
  Settings settings;
  settings.limit = 2000;
  const Network::Predictor predictor = Network::train(mnist, settings).predictor();
  std::vector<float> floats;
  for (int i = 0; i < 6000; ++i) std::ranges::copy(mnist.test_sample(i), std::back_inserter(floats));
  const std::vector<std::uint8_t> bytes(floats.begin(), floats.end());
  const std::vector<int> labels = predictor.classify(bytes);
  EXPECT_EQ(labels.front(), 7);
  EXPECT_EQ(predictor.classify(floats), labels);  // more than are converted at once
  floats[5] = 0.5;
  EXPECT_REFUSAL(predictor.classify(floats), Error, "whole numbers from 0 to 255");
}

TEST(Library, GivesARowTheSameAnswerAloneAsInABatchOnTheCpu) {
  const Points points;
  Settings settings = brief(1);
  settings.model = "dense300,relu,dense171,tanh,dense3";
  const Network::Predictor predictor = Network::train(points.classes(), settings).predictor({.stage = "v1"});
  const std::vector<Prediction> together = predictor.predict(points.features);
  for (int i = 0; i < 20; ++i)
    EXPECT_EQ(predictor.predict({&points.features[2 * i], 2}).at(0).values, together[i].values);
  EXPECT_EQ(predictor.stage() + " " + predictor.precision(), "v1.openmp fp32");
}

TEST(Library, ScoresAClassifiersProbabilities) {
  const Data data = Points().classes();
  const Evaluation scored = Network::train(data, brief(5)).predictor({.stage = "v1"}).evaluate(data);
  EXPECT_NEAR(scored.log_loss.value_or(-1), scored.scores.loss, 1e-12);
  EXPECT_GT(scored.auc.value_or(-1), 0.9);
}

TEST(Library, HeedsEveryPartOfTheRecipe) {
  const Data data = Points().classes();
  Settings plain = brief(1);
  plain.optimizer = "sgd";
  std::vector<Settings> variants(12, plain);
  variants[1].optimizer = "adam";
  variants[2].optimizer = "adam";
  variants[2].betas = {0.5, 0.6};
  variants[3].momentum = 0.5;
  variants[4].weight_decay = 0.1;
  variants[5].schedule = "cosine";
  variants[6].loss = "mse";
  variants[7].init = "he";
  variants[8].shuffle = false;
  variants[9].limit = 100;
  variants[10].precision = "fp64";
  variants[11].seed = 1;
  std::vector<Bytes> seen;
  for (const Settings& settings : variants) {
    const Bytes contents = contents_of(Network::train(data, settings));
    EXPECT_EQ(std::ranges::count(seen, contents), 0) << "variant " << seen.size();
    seen.push_back(contents);
  }
  EXPECT_EQ(contents_of(Network::train(data, variants[0])), seen[0]);
}

TEST(Library, ReportsHistoryNotesAndProgress) {
  Settings settings = brief(2);
  settings.model += ",softmax";
  settings.validation = 60;
  std::vector<std::string> notes;
  std::vector<double> losses;
  TrainingProgress last;
  const Network network =
      Network::train(Points().classes(), settings,
                     {.note = [&](const std::string& note) { notes.push_back(note); },
                      .progress = [&](const TrainingProgress& progress) { last = progress; },
                      .end_epoch = [&](int, const Epoch& epoch) { losses.push_back(epoch.training.loss); }});
  const TrainingReport& report = network.report();
  EXPECT_EQ(report.notes, notes);
  EXPECT_EQ(notes.at(0), "cross-entropy includes the last softmax, so it is applied once");
  EXPECT_EQ((std::array{last.epoch, last.epochs, last.steps_done, last.steps}), (std::array{1, 2, 12, 12}));
  ASSERT_EQ(report.history.size(), 2U);
  EXPECT_EQ(losses, (std::vector{report.history[0].training.loss, report.history[1].training.loss}));
  EXPECT_LT(losses[1], losses[0]);
  EXPECT_GT(report.history[1].validation.value_or(Scores()).accuracy, 0.6);
  EXPECT_FALSE(report.stopped || report.test);
}

TEST(Library, StopsAndResumesToTheSameBits) {
  const TemporaryFolder folder;
  const Data data = Points().classes();
  Settings settings = brief();
  settings.seed = 5;
  settings.optimizer = "adamw";
  const Bytes unbroken = contents_of(Network::train(data, settings));
  settings.checkpoint = folder.path() / "run";
  const Network stopped = Network::train(data, settings, {.stop = [] { return true; }});
  EXPECT_TRUE(stopped.report().stopped);
  EXPECT_EQ(stopped.report().history.size(), 1U);

  Settings resume;
  resume.resume = settings.checkpoint;
  const Network resumed = Network::train(data, resume);
  EXPECT_EQ(contents_of(resumed), unbroken);
  EXPECT_EQ(resumed.report().history.size(), 3U);
}

TEST(Library, ReadsFilesAsTheCommandDoes) {
  const TemporaryFolder folder;
  const Points points;
  std::string straight = "x,y,label\n";
  std::string swapped = "label,y,x\n";
  for (int i = 0; i < kSamples; ++i) {
    const std::string x = std::to_string(points.features[2 * i]);
    const std::string y = std::to_string(points.features[2 * i + 1]);
    straight.append(x).append(",").append(y).append(",").append(points.labels[i]).append("\n");
    swapped.append(points.labels[i]).append(",").append(y).append(",").append(x).append("\n");
  }
  const std::string file = folder.write("swapped.csv", swapped);
  const Network network = Network::train(Data::load(folder.write("straight.csv", straight)));
  const Network::Predictor predictor = network.predictor();
  EXPECT_EQ(predictor.evaluate_file(file).class_correct, (std::vector{100, 100, 100}));
  EXPECT_EQ(network.test_accuracy(Data::load(file)), 1);  // columns go by name here too
  const NamedPrediction second = predictor.predict_files({file}).at(1);
  EXPECT_EQ(second.input + " " + second.prediction.label, file + ":2 birch");
}

// Read by itself, the table has an identifier, dates and copies. The older run took it another way.
TEST(Library, ResumesAnOlderRunOnDataThatWasReadWithoutIt) {
  const TemporaryFolder folder;
  Settings settings;
  settings.resume =
      folder.write("run", as_text(read_file(fixtures() / "format-2-kinds-checkpoint.safetensors")));
  settings.epochs = 4;
  const Data data = Data::load(fixtures() / "kinds.csv");
  const Network older = Network::load(fixtures() / "format-2-kinds-weights.safetensors");
  const auto loss_of = [&](const Network& network) { return network.predictor().evaluate(data).scores.loss; };
  EXPECT_NEAR(loss_of(Network::train(data, settings)), loss_of(older), 1e-5);
}

TEST(Library, ReadsColumnsByTheRulesForFiles) {
  const TemporaryFolder folder;
  std::vector<TableColumn> columns{{"n"}, {"day"}, {"shop"}};
  Targets targets{{"p", "q"}};
  std::string text = "n,day,shop,label\n";
  for (int i = 0; i < 28; ++i) {
    columns[0].numbers.push_back(500 + i);
    columns[1].codes.push_back(i);
    columns[1].words.push_back(fmt::format("{}/2/2020", i + 1));
    columns[2].numbers.push_back(i % 3);
    targets.labels.push_back(i == 9 ? -1 : i % 2);
    text += fmt::format("{},2020-02-{},{},{}\n", 500 + i, i + 1, i % 3, i == 9 ? "" : targets.classes[i % 2]);
  }
  const std::string file = folder.write("t.csv", text);
  const Reading reading{.categorical = {"shop"}};
  const Network from_file = Network::train(Data::read({.path = file, .test_path = file, .reading = reading}));
  const Network from_columns = Network::train(Data::of({columns, targets}, reading));
  EXPECT_EQ(from_columns.predictor().outputs(columns), from_file.predictor().outputs(columns));
  EXPECT_EQ(from_columns.predictor().predict_files({file}).back().prediction.values,
            from_file.predictor().predict_files({file}).back().prediction.values);
  EXPECT_EQ(from_columns.preprocessing().columns.at(0).weekdays.size(), 7U);

  // A model that kept the identifier finds it in data that left it out.
  Settings warm;
  warm.weights = folder.path() / "w";
  Network::train(Data::of({columns, targets}, {.numeric = {"n"}, .date_order = "dmy"})).save(warm.weights);
  EXPECT_EQ(Network::train(Data::of({columns, targets}), warm).shape().channels, 3);
  EXPECT_REFUSAL(from_file.save(file), Error, "would overwrite a file");
}

TEST(Library, NeverReturnsANetworkThatDiverged) {
  Settings settings = brief(1);
  settings.model = "dense16,relu,dense3";
  settings.batch = kSamples;  // one step, whose loss is still finite
  for (const double rate : {1e30, 1e60}) {
    settings.learning_rate = rate;
    settings.precision = "fp32";
    EXPECT_REFUSAL(Network::train(Points().classes(), settings), Error, "diverged in its last step");
    settings.precision = "";  // FP16 checks its weights within the step
    EXPECT_REFUSAL(Network::train(Points().classes(), settings), Error, "training diverged");
  }
}

TEST(Library, RefusesEmptyHandles) {
  const Network network;
  const Data data;
  EXPECT_REFUSAL(network.predict({1, 2}), Error, "this Network is empty");
  EXPECT_REFUSAL(network.save("never"), Error, "this Network is empty");
  EXPECT_REFUSAL(network.test_accuracy(data), Error, "this Network is empty");
  EXPECT_REFUSAL(data.size(), Error, "this Data is empty");
  EXPECT_REFUSAL(Network::train(data), Error, "this Data is empty");
}

TEST(Library, NamesWhatIsWrongInItsOwnTerms) {
  Points points;
  const auto train_with = [&](const auto& change) {
    Settings settings = brief();
    change(settings);
    Network::train(points.classes(), settings);
  };
  EXPECT_REFUSAL(train_with([](Settings& s) { s.batch = 0; }), Error, "`batch` must be at least 1");
  EXPECT_REFUSAL(train_with([](Settings& s) { s.learning_rate = NAN; }), Error, "`learning_rate` must be");
  EXPECT_REFUSAL(train_with([](Settings& s) { s.optimizer = "lion"; }), Error, "not one of sgd, adam, adamw");
  EXPECT_REFUSAL(train_with([](Settings& s) { s.optimizer = "sgd", s.betas = {0.9, 0.99}; }), Error,
                 "add `optimizer` adam");
  EXPECT_REFUSAL(train_with([](Settings& s) { s.validation = kSamples; }), Error,
                 "`validation` 300 leaves none");
  EXPECT_REFUSAL(Data::with_labels(points.features, {7}, points.labels), Error, "not whole samples of 7");
  EXPECT_REFUSAL(Data::with_labels(points.features, {2}, std::vector{1}), Error, "1 labels for 300 samples");
  EXPECT_REFUSAL(Data::with_targets(points.features, {0}, points.targets), Error, "is empty");
  const Network network = Network::train(points.classes(), brief(1));
  points.features[5] = INFINITY;
  EXPECT_REFUSAL(points.classes(), Error, "sample 3 holds inf");
  EXPECT_REFUSAL(network.predict(points.features), Error, "sample 3 holds inf");
}

TEST(Library, ServesSeveralThreadsAtOnce) {
  const TemporaryFolder folder;
  const Points points;
  const Data data = points.classes();
  Settings settings = brief();
  settings.threads = 1;
  const Network shared = Network::train(data, settings);
  const Bytes expected = contents_of(shared);
  const std::vector<double> logits = shared.predictor().predict(points.features).back().values;
  std::vector<std::future<void>> threads(6);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::async(std::launch::async, [&, path = folder.path() / std::to_string(i)] {
      Network::train(data, settings).save(path);
      EXPECT_EQ(read_file(path), expected);
      for (int round = 0; round < 10; ++round)
        EXPECT_EQ(shared.predict(points.features).back().values, logits);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST(Library, TakesAnArrayOrItsColumnsAndGivesThemBack) {
  const Points points;
  const Data classes = points.classes();
  const Examples examples = classes.training_examples();
  EXPECT_EQ(std::get<ArrayView>(examples.inputs).dimensions, (std::vector<std::int64_t>{kSamples, 2}));
  std::vector<TableColumn> columns{{"x"}, {"y"}};
  for (std::size_t i = 0; i < points.features.size(); ++i)
    columns[i % 2].numbers.push_back(points.features[i]);

  const Network first = Network::train(classes, brief());
  EXPECT_EQ(first.to_bytes(), contents_of(first));
  EXPECT_EQ(Network::train(Data::of(examples), brief()).to_bytes(), first.to_bytes());
  const Network second =
      Network::from_bytes(Network::train(Data::of({columns, examples.targets}), brief()).to_bytes());
  std::swap(columns[0], columns[1]);
  const std::vector<double> probabilities = second.predictor().outputs(columns);
  EXPECT_EQ(probabilities, first.predictor().outputs(examples.inputs));
  EXPECT_DOUBLE_EQ(*std::max_element(probabilities.begin(), probabilities.begin() + 3),
                   first.predict(points.features).front().probability);
  EXPECT_TRUE(first.predictor().outputs(columns, {.stop = [] { return true; }}).empty());
}

TEST(Library, RefusesMalformedExamplesAsBadInput) {
  using Columns = std::vector<TableColumn>;
  const std::vector<float> values{1, 2};
  const ArrayView array{values.data(), {2, 1}};
  const Targets targets{{"a", "b"}, {0, 1}};
  const std::vector<Examples> malformed{
      {ArrayView{values.data(), {2}}, targets},
      {ArrayView{values.data(), {2, -1}}, targets},
      {ArrayView{values.data(), {2, 1LL << 40, 1LL << 40}}, targets},
      {ArrayView{{}, {2, 1}}, targets},
      {Columns(), targets},
      {Columns{{"x", {1, 2}}, {"y", {1}}}, targets},
      {Columns{{"x", {1}, {0}, {"word"}}}, targets},
      {Columns{{"x", {}, {0, 1}, {"word"}}}, targets},
      {Columns{{"x", {1, 2}}, {"", {1, 2}}}, targets},
      {array, {}},
      {array, {{"a", "b"}, {0, 2}}},
      {array, {{"a", "a"}, {0, 1}}},
      {array, {{"a", "b"}, {0, 1}, {1, 2}}},
      {array, {.values = {1, 2, 3}}},
      {array, {.values = {NAN, NAN}}},
  };
  for (const Examples& examples : malformed) {
    try {
      Data::of(examples);
      ADD_FAILURE() << "accepted case " << &examples - malformed.data();
    } catch (const Error& error) {
      EXPECT_EQ(kind_of(error), Failure::kBadInput) << error.what();
    }
  }
}

TEST(Library, SweepsAndRecommendsSettings) {
  const Data data = Points().classes();
  int most_done = 0;
  const SweepObserver observer{.progress = [&](int done, int runs) { most_done = runs == 6 ? done : -1; }};
  const Sweep sweep = Sweep::run(data, brief(), {.learning_rates = {0, 0.5}, .folds = 3}, observer);
  EXPECT_EQ(most_done, 6);
  ASSERT_EQ(sweep.ranking.size(), 2);
  EXPECT_EQ(sweep.ranking[0].settings.learning_rate, 0.5);
  EXPECT_GT(Network::train(data, sweep.ranking[0].settings).test_accuracy(data), 0.95);
  EXPECT_TRUE(Sweep::run(data, brief(), {}, {.stop = [] { return true; }}).stopped);
}

}  // namespace
}  // namespace nnladder::test
