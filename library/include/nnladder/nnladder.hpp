// nnladder as a library: load data, train, predict. Build with `pkg-config --cflags --libs nnladder`.
//
// Failures are std::runtime_error. Any function may be called from several threads at once. Copies of Data,
// Network and Network::Predictor share their contents, which never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace nnladder {

// A view of the caller's samples: one after another, each channel by channel, in the data's own units.
// Pixels are 0 to 255.
struct Features {
  Features(const float* values, std::size_t count) : floats(values), size(count) {}
  Features(const std::uint8_t* values, std::size_t count) : bytes(values), size(count) {}
  Features(const std::vector<float>& values) : Features(values.data(), values.size()) {}
  Features(const std::vector<std::uint8_t>& values) : Features(values.data(), values.size()) {}

  const float* floats = nullptr;
  const std::uint8_t* bytes = nullptr;
  std::size_t size = 0;  // values, in all
};

// Of one sample. A row of n values is {n}.
struct SampleShape {
  int channels = 1;
  int height = 1;
  int width = 1;
};

// A view of a row-major array: N x values, N x H x W, N x H x W x C with at most 4 channels, or else
// N x C x H x W. Rows of values are a table, in which NaN is a gap, unless they are the pixels of squares.
struct ArrayView {
  std::variant<const std::uint8_t*, const float*, const double*> values;
  std::vector<std::int64_t> dimensions;
  // A promise that the values outlive any Data made from them, unchanged. Bytes and floats are then not
  // copied.
  bool stays = false;
};

// Either `numbers` or `codes` has a value for each row.
struct TableColumn {
  std::string name;                   // may be empty
  std::vector<double> numbers{};      // NaN is a gap
  std::vector<std::int32_t> codes{};  // indices into `words`; -1 is a gap
  std::vector<std::string> words{};
  bool categorical = false;  // the words are categories, even if they spell numbers or hardly repeat
  bool dates = false;        // the numbers are seconds since 1970 in UTC
};

using Inputs = std::variant<ArrayView, std::vector<TableColumn>>;

// Classes, or else real values.
struct Targets {
  std::vector<std::string> classes{};  // in the order of the network's outputs
  std::vector<std::int32_t> labels{};  // indices into `classes`; -1 leaves the sample out
  std::vector<double> values{};        // as many for each sample; NaN leaves it out
  std::string name{};
};

struct Examples {
  Inputs inputs;
  Targets targets;
  // Of each sample, or empty. Those with the same number stay on one side of a hold-out or a fold.
  std::vector<std::int32_t> groups{};
  std::vector<double> weights{};  // of each sample in the loss, or empty. A weight of 0 leaves it out.
};

// What would otherwise be inferred, as the flags of these names say it. Empty: infer it.
struct Reading {
  std::vector<std::string> categorical{};  // columns: a name, a number from 1, first or last
  std::vector<std::string> numeric{};
  std::string decimal{};     // point, comma
  std::string date_order{};  // dmy, mdy, ymd
  std::string size{};        // of pictures: HxW

  // Of a file.
  std::string separator{};  // a character, tab, space
  std::optional<bool> header{};
  std::string encoding{};
};

struct DataSource {
  std::string path = "mnist";       // anything that `nnladder train --data` reads
  std::string label{};              // as for --label
  std::string test_path{};          // as for --test-data
  bool regression = false;          // whole numbers are real-valued targets too, as with --loss mse
  bool classes = false;             // or they are classes, however many, as with --loss cross-entropy
  std::vector<std::string> drop{};  // as for --drop
  Reading reading{};
  std::string validation_path{};  // as for --validation-data
  std::string group{};            // as for --group
  std::string sample_weight{};    // as for --sample-weight
};

// Training samples and test samples.
class Data {
 public:
  Data() = default;  // empty: using it throws

  // Without a test split, these hold out a fifth.
  static Data load(const std::string& path, const std::string& label = "");
  static Data read(const DataSource& source);

  // These copy the samples, and hold none out. Training scales them as it does a file's.
  static Data with_labels(Features features, SampleShape shape, const std::vector<std::string>& labels);
  static Data with_labels(Features features, SampleShape shape, const std::vector<int>& labels);
  static Data with_targets(Features features, SampleShape shape, const std::vector<float>& targets);
  // From any array, or a table with text, dates and gaps.
  static Data of(Examples examples, const Reading& reading = {});
  // The same training samples, with those of `test` to test on.
  Data tested_on(const Data& test) const;
  // Likewise to validate on, in place of a hold-out.
  Data validated_on(const Data& validation) const;

  int size() const;  // training samples
  int test_size() const;
  SampleShape shape() const;
  // As Network::predict takes it. Throws if the sample has text or gaps; see Predictor::predict_files.
  std::vector<float> test_sample(int index) const;
  // Before any scaling. An array is a view into this Data, with its channels first.
  Examples training_examples() const;
  Examples test_examples() const;
  std::vector<std::string> notes() const;  // what was decided in reading it

 private:
  friend class Network;
  friend class Sweep;
  struct Contents;
  explicit Data(Contents contents);
  const Contents& contents() const;
  std::shared_ptr<const Contents> contents_;
};

// The flags of `nnladder train`. What is unset or empty follows the preset. Where `weights` or `resume` names
// a file, a `model` or `seed` that is left as it is here follows that file.
struct Settings {
  std::string model = "auto";
  std::string stage = "auto";
  std::optional<int> epochs;
  std::optional<int> batch;
  std::optional<double> learning_rate;
  std::uint64_t seed = 0;

  std::string optimizer{};  // sgd, adam, adamw, muon
  std::optional<double> momentum{};
  std::vector<double> betas{};
  std::optional<double> weight_decay{};
  std::string schedule{};  // constant, cosine, one-cycle, linear
  std::string loss{};      // cross-entropy, mse
  std::string init{};      // he, xavier, torch, dirac
  std::optional<bool> shuffle{};

  std::optional<int> limit{};
  std::optional<int> validation{};
  std::string weights{};
  std::string checkpoint{};
  std::string resume{};

  std::string precision{};  // fp64, fp32, tf32, bf16, fp16
  int threads = 0;
  int device = 0;

  std::optional<double> validation_fraction{};  // instead of `validation`
  std::optional<int> patience{};
  std::vector<double> normalize{};

  std::string augment{};  // none, or a list such as flip,shift4 or altflip,shift2,reflect
  std::optional<double> label_smoothing{};
  std::string class_weights{};  // balanced, none, or a list such as fraud=20,unsure=0.5
  bool test_flip = false;       // adds flip to test_augment

  std::string test_augment{};  // see Network::test_augment
  std::optional<bool> nesterov{};
  // With Muon, times the learning rate: for batch norm's biases, and for all else that takes SGD's steps.
  std::optional<double> bn_lr_factor{};
  std::optional<double> sgd_lr_factor{};

  std::optional<int> ensemble{};  // members; 1 is a plain run
  bool tune = false;
  std::optional<double> time_limit{};  // of that search, in seconds
};

// Where a predictor runs, and how.
struct Machine {
  std::string stage = "auto";
  std::string precision{};
  int threads = 0;
  int device = 0;
  bool test_flip = false;      // even if the network itself does not
  std::string test_augment{};  // in place of the network's
};

// Means over samples.
struct Scores {
  double loss = 0;
  std::optional<double> accuracy{};  // not for real-valued targets
};

struct Epoch {
  Scores training;  // of each batch as it was trained on
  std::optional<Scores> validation{};
  double seconds = 0;
  int steps = 0;
};

struct TrainingProgress {
  int epoch = 0;  // from 0
  int epochs = 0;
  int steps_done = 0;
  int steps = 0;  // of an epoch
};

// A member of an ensemble, or with Settings::tune a setting and its members.
struct Part {
  std::string model;
  double learning_rate = 0;
  double weight_decay = 0;
  int epochs = 0;
  std::optional<Scores> held_out{};  // unset if it diverged, or did not finish
  std::optional<int> best_epoch{};   // of a member, from 0
  bool diverged = false;
  double share = 0;  // of the logits; known at the end
};

struct Evaluation {
  int samples = 0;
  Scores scores;
  std::vector<int> class_samples;  // in the order of Network::classes
  std::vector<int> class_correct;
  std::vector<std::vector<int>> confusion;  // [true][predicted]; empty beyond 2,000 classes
  std::optional<double> rmse;               // of real-valued targets, in their own units
  std::vector<int> class_predicted{};  // precision is class_correct over this, and recall over class_samples
  std::vector<std::string> notes{};    // such as drift, and samples that were left out
  std::optional<double> log_loss{};    // of a classifier
  std::optional<double> auc{};  // likewise; with more than two classes, the mean of each against the rest
};

// Any may be empty. They run on the calling thread, and an exception from one ends the training. An
// ensemble's progress is told as if its members kept step, and their summed epochs at the end.
struct Observer {
  std::function<void(const std::string&)> note{};           // what the command prints to standard error
  std::function<void(const TrainingProgress&)> progress{};  // about ten times a second
  std::function<void(int epoch, const Epoch&)> end_epoch{};
  std::function<bool()> stop{};  // asked as often as `progress` is told
  std::function<void(int part, int parts, const Part&)> end_part{};
};

struct TrainingReport {
  std::string stage;
  std::string precision;
  std::string device;
  std::vector<Epoch> history;
  std::vector<std::string> notes;
  std::optional<Scores> test;         // if there are test samples
  bool stopped = false;               // by Observer::stop
  std::optional<int> best_epoch{};    // with `patience`: the one kept, from 0
  std::optional<double> test_rmse{};  // of real-valued targets, in their own units
  std::vector<Part> parts{};          // of an ensemble
  // Each training sample by the members that held it out. With validation samples, those by all members.
  std::optional<Evaluation> out_of_fold{};
};

struct Prediction {
  std::string label;  // empty for real-valued targets
  double probability = 0;
  std::vector<double> values;  // the logits, or the predicted targets
};

struct NamedPrediction {
  std::string input;  // "seven.png", or "test.csv:3"
  Prediction prediction;
};

// An output of a binsN layer: (inputs[source] - zero) * slope, but no less than `low` and no more than
// `high`.
struct Ramp {
  int source = 0;
  double zero = 0;
  double slope = 1;
  double low = 0;
  double high = 0;
};

// A residual is its layers, and behind them one of the kind res.
struct LayerDescription {
  std::string kind;  // as in Settings::model, without its numbers: dense, conv, pool, relu, bn and so on
  SampleShape input;
  SampleShape output;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  std::vector<double> weights{};  // in PyTorch's order
  std::vector<double> biases{};   // none just before bn
  std::vector<double> running_means{};
  std::vector<double> running_variances{};
  double dropout = 0;
  int first_layer = 0;        // of a res: the one whose input it adds
  bool is_flat = false;       // PyTorch's module has a Flatten before the first such layer
  std::vector<Ramp> ramps{};  // of bins
};

// A number is one input, and text one for each category. A date is its seconds since 1970, and then one input
// for each of `hours`, `weekdays` and `months`. With `flags_gaps`, one more is 1 for a gap.
struct ColumnEncoding {
  std::string name;
  int position = 0;  // among the training table's columns, without its label
  bool is_text = false;
  std::vector<std::string> categories{};
  bool flags_gaps = false;
  bool is_date = false;
  std::vector<int> hours{};     // in UTC
  std::vector<int> weekdays{};  // Monday is 0
  std::vector<int> months{};    // January is 0
};

// The first layer sees (value / divisor - mean) / deviation, and 0 for a gap. There is a mean for each input,
// for each channel, one for all, or none. One that never varied in training has the deviation 1e300, and is
// then always 0. A real-valued prediction is output * deviation + mean.
struct Preprocessing {
  std::vector<ColumnEncoding> columns;  // empty unless it was trained on columns
  double divisor = 1;
  std::vector<double> means{};
  std::vector<double> deviations{};
  std::vector<double> target_means{};
  std::vector<double> target_deviations{};
};

class Network {
 public:
  class Predictor;

  Network() = default;  // empty: using it throws

  static Network train(const Data& data, const Settings& settings = {}, const Observer& observer = {});
  // The same, but it scales the samples in place if nothing else holds them.
  static Network train(Data&& data, const Settings& settings = {}, const Observer& observer = {});
  static Network load(const std::string& path);
  // Weights from PyTorch, which say neither their layers nor what they read.
  static Network load_weights(const std::string& path, const std::string& model, const Data& like,
                              const std::vector<double>& normalize = {});
  // Throws if the path holds anything but weights that nnladder wrote.
  void save(const std::string& path) const;
  // The contents of such a file.
  static Network from_bytes(const std::vector<std::uint8_t>& bytes);
  std::vector<std::uint8_t> to_bytes() const;

  // The views of each picture whose logits it averages: flip, shiftN, both as in flip,shift1, or none. That
  // is saved with it.
  std::string test_augment() const;
  Network with_test_augment(const std::string& views) const;
  // The flip alone.
  bool test_flip() const;
  Network with_test_flip(bool flips) const;

  std::string model() const;
  SampleShape shape() const;
  const std::vector<std::string>& classes() const;  // empty for real-valued targets
  const TrainingReport& report() const;             // empty for a network that was loaded
  // An ensemble's logits are the sum of its members', each times its share. Its model() is the first's. Any
  // other network is its own only member.
  std::vector<Network> members() const;
  std::vector<double> shares() const;
  std::vector<LayerDescription> layers() const;  // throws for an ensemble
  Preprocessing preprocessing() const;

  // Builds one, which takes far longer than using it.
  Predictor predictor(const Machine& machine = {}) const;

  // These use a predictor that is built at the first call and kept.
  std::vector<Prediction> predict(const std::vector<float>& features) const;
  double test_accuracy(const Data& data) const;

 private:
  struct Contents;
  explicit Network(std::shared_ptr<const Contents> contents);
  const Contents& contents() const;
  const Predictor& kept_predictor() const;
  std::shared_ptr<const Contents> contents_;
};

// A network that is ready on one device, at one precision, for any number of samples.
class Network::Predictor {
 public:
  std::string stage() const;
  std::string precision() const;
  std::string device() const;

  std::vector<Prediction> predict(Features features) const;
  std::vector<int> classify(Features features) const;  // indices into Network::classes; the quickest
  // [sample][output]: each class's probability, or the predicted targets. Columns are matched by name if they
  // have names. Of the observer, `note` and `stop` are used; once stopped, it returns nothing. The notes say
  // how the inputs differ from the training data.
  std::vector<double> outputs(Inputs inputs, const Observer& observer = {},
                              const Reading& reading = {}) const;
  // What `nnladder predict` reads. With `raw`, pictures are only resized. `note` hears of files left out, and
  // of drift.
  std::vector<NamedPrediction> predict_files(const std::vector<std::string>& paths, bool raw = false,
                                             const std::string& label = "",
                                             const std::function<void(const std::string&)>& note = {},
                                             const Reading& reading = {}) const;

  // These score the test samples, or all if there are none. `loss` is as in Settings.
  Evaluation evaluate(const Data& data, const std::string& loss = "") const;
  Evaluation evaluate_file(const std::string& path, const std::string& label = "",
                           const std::string& loss = "", const Reading& reading = {}) const;

 private:
  friend class Network;
  struct Contents;
  explicit Predictor(std::shared_ptr<const Contents> contents);
  const Contents& contents() const;
  std::shared_ptr<const Contents> contents_;
};

// Training samples by their numbers, which count from 0 and skip any without a label, or with a weight of 0.
struct Split {
  std::vector<int> train;
  std::vector<int> validation;
};

// Every combination is tried. An empty list stands for the value in Settings.
struct Grid {
  std::vector<std::string> models{};
  std::vector<int> batches{};
  std::vector<std::string> optimizers{};
  std::vector<double> learning_rates{};
  std::vector<double> momenta{};
  std::vector<double> weight_decays{};
  int seeds = 1;               // runs of each combination, counting up from Settings::seed
  std::optional<int> folds{};  // unset: one hold-out, which Settings::validation sizes
  // For each further option of the recipe, its values: Settings in which only that is set.
  std::vector<std::vector<Settings>> others{};
  std::vector<Split> splits{};  // in place of `folds`
  std::string metric{};         // loss, accuracy, auc, log-loss, rmse
};

// Any may be empty. `progress` and `stop` are called from the threads that train.
struct SweepObserver {
  std::function<void(const std::string&)> note{};
  std::function<void(int done, int runs)> progress{};
  std::function<bool()> stop{};
};

// What `nnladder sweep` does, up to the training of the best settings on all the samples.
class Sweep {
 public:
  // The score is the grid's metric: by default accuracy, or for real-valued targets the loss.
  struct Row {
    Settings settings;  // for Network::train; in the first row, with the best of its seeds
    int runs = 0;
    int diverged = 0;
    std::optional<double> mean{};  // of the others
    std::optional<double> spread{};
  };

  // Throws if every run diverges.
  static Sweep run(const Data& data, const Settings& settings, const Grid& grid,
                   const SweepObserver& observer = {});

  std::vector<Row> ranking;  // best first; if stopped, of the runs that had finished
  std::string stage;
  std::string precision;
  std::string device;
  int at_once = 0;  // runs
  double seconds = 0;
  bool stopped = false;
};

enum class Failure : std::uint8_t { kBadInput, kDivergence, kOther };
Failure kind_of(const std::exception& failure);

// A message or a note with its control characters, and any bytes that are not UTF-8, as escapes.
std::string for_display(const std::string& text);

}  // namespace nnladder
