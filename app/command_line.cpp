#include "app/command_line.hpp"

#include "app/commands.hpp"
#include "app/flags.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "app/recipe_flags.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;
constexpr int kInterrupted = 130;

constexpr const char* kLabelHelp =
    "A table's label column: its name, its number from 1, first or last; or several, as in A,B";

constexpr const char* kNormalizeHelp =
    "Scale pixels as torchvision's Normalize does, after the division by 255";
constexpr const char* kRawHelp = "Only resize pictures; do not prepare them as MNIST's digits were";

ValueKind<std::vector<double>> normalization() { return list_of(real(INFINITY, -INFINITY), "MEAN,STD"); }

void add_reading_flags(Flags& flags, Overrides& overrides) {
  flags.heading("Reading (each says what would otherwise be inferred)");
  flags.repeated("--categorical", overrides.categorical, text("A,B"),
                 "Columns of categories, even if they are numbers or hardly repeat");
  flags.repeated("--numeric", overrides.numeric, text("A,B"),
                 "Columns of numbers, even if they look like codes or identifiers");
  flags.one("--separator", overrides.separator, ValueKind<char>{"C", parse_separator},
            "Between a table's cells: a character, tab or space");
  flags.one("--header", overrides.header, yes_or_no(), "Whether a table's first row names its columns");
  flags.one("--decimal", overrides.decimal, choice<DecimalMark>(), "The decimal mark");
  flags.one("--date-order", overrides.date_order, choice<DateOrder>(), "Of a date's day, month and year");
  flags.one("--encoding", overrides.encoding, text("NAME"),
            "Of a table, such as cp1250 (default: UTF-8, UTF-16 or Windows-1252)");
  flags.one("--size", overrides.size, ValueKind<PictureSize>{"HxW", parse_size},
            "What picture files are resized to, or the size of the picture in each row");
}

// Without these, the weights or the preset say it.
void add_view_flags(Flags& flags, Options& options) {
  TestViewChanges& views = options.config.test_views;
  flags.one("--test-augment", views.all, ValueKind<TestViews>{"flip,shiftN", parse_test_views},
            "Average the logits of each picture, its mirror image, and both moved by N pixels\n"
            "along the diagonal, each way; or none. Saved with the weights");
  flags.turn("--test-flip", true, views.flip, "Have the mirror images among those");
  flags.turn("--no-test-flip", false, views.flip, "Do not, even if the weights say so");
}

void add_ensemble_flag(Flags& flags, Options& options) {
  flags.one("--ensemble", options.config.ensemble, whole<int>(1, limits::kMembers),
            "Average N members, each at its best epoch on another hold-out (1; for table 5)");
}

void add_machine_flags(Flags& flags, Options& options) {
  flags.heading("Where it runs");
  flags.one("--stage", options.config.placement.stage, text("S"),
            "A stage such as v3.tiled, a version's best (v1 to v4), or auto (default)");
  flags.one("--precision", options.config.placement.precision, choice<Precision>(),
            "Default: the stage's fastest");
  flags.one("--threads", options.config.placement.threads, whole(1, kMostThreads),
            "CPU threads (default: as many as help)");
  flags.one("--device", options.config.placement.device, whole(0, 1024), "Which GPU (default: 0)");
}

void add_job_flags(Flags& flags, Options& options, bool with_lists = false) {
  flags.heading("Data");
  flags.one("--data", options.data.path, text("PATH"),
            "mnist (default), or IDX, CIFAR, CSV or npz data, or a folder a class of pictures");
  flags.one("--label", options.data.reading.label, text("COLUMN"), kLabelHelp);
  flags.repeated("--drop", options.data.reading.drop, text("A,B"), "Columns to leave out, by name or number");
  flags.one("--normalize", options.config.normalize, normalization(), kNormalizeHelp);
  flags.one("--test-data", options.data.test_path, text("PATH"),
            "Default: the test split of --data, or a fifth held out");
  flags.one("--limit", options.config.limit, whole(1, kMost), "Use only the first N training samples");
  flags.one("--validation", options.config.validation, real(kMost),
            "Hold this many training samples out, or this fraction, and score them each epoch");
  flags.one("--validation-data", options.data.validation_path, text("PATH"),
            "Score these each epoch, and hold none out");
  flags.one("--group", options.data.reading.group, text("COLUMN"),
            "Rows with the same value there stay on one side of a hold-out. It is no feature");
  flags.one("--sample-weight", options.data.reading.sample_weight, text("COLUMN"),
            "Each training row's weight in the loss. It is no feature");
  add_reading_flags(flags, options.data.reading.overrides);

  flags.heading("Model");
  const char* models =
      "auto (default), which is table for a table or real-valued targets, and else mlp;\n"
      "table, mlp, mlp-deep, mlp-wide, cnn, cnn-wide, resnet9, airbench; or a list of denseN,\n"
      "binsN, convCkK[sS][pP], whitenK, poolN, avgpoolN, globalmax, globalavg, bn, dropoutP,\n"
      "res(LAYERS), relu, gelu, silu, tanh, sigmoid, softmax: dense64,relu,dense10";
  with_lists ? flags.repeated("--model", options.grid.models, text("M"), models)
             : flags.one("--model", options.config.model, text("M"), models);
  flags.one("--weights", options.config.weights, text("FILE"), "Start from these safetensors");

  flags.heading(
      "Recipe (a preset or a table brings its own; the defaults here are for a list of layers on pictures)");
  add_recipe_flags(flags, options.config.recipe, with_lists ? &options.grid : nullptr);
  add_machine_flags(flags, options);
}

void parse_and_run(int argc, char** argv, const Stages& stages) {
  CLI::App app("Trains small neural networks from scratch, at every stage from plain loops to tuned CUDA.");
  app.set_version_flag("--version", "nnladder " NNL_VERSION);
  app.require_subcommand(0, 1);
  Options options;
  const auto command = [&](const char* name, const char* help, void (*run)(const Options&, const Stages&)) {
    Flags flags(app.add_subcommand(name, help)->callback([&, run] { run(options, stages); }));
    flags.toggle("--json", options.json, "Print the result as JSON");
    return flags;
  };

  Flags train = command("train", "Train a model and test it", train_command);
  train.one("--save", options.save, text("FILE"), "Write the trained weights as safetensors");
  train.one("--checkpoint", options.config.checkpoint, text("FILE"),
            "Write weights and optimizer state after each epoch, and on Ctrl-C");
  train.one("--resume", options.config.resume, text("FILE"),
            "Go on from a checkpoint, with its model and recipe");
  train.one("--patience", options.config.patience, whole(1, kMost),
            "Stop after N epochs without a lower validation loss, and keep the best");
  add_ensemble_flag(train, options);
  train.toggle("--tune", options.config.tune, "Try built-in settings on folds, and mix the best of them");
  train.one("--time-limit", options.config.time_limit, real(), "End that search after so many seconds");
  add_view_flags(train, options);
  add_job_flags(train, options);

  const auto add_use_flags = [&](Flags& flags) {
    flags.one("--weights", options.config.weights, text("FILE"), "The trained model");
    flags.one("--model", options.config.model, text("M"), "Its layers, if the file is from PyTorch");
    flags.one("--label", options.data.reading.label, text("COLUMN"), kLabelHelp);
    flags.one("--normalize", options.config.normalize, normalization(), kNormalizeHelp);
    flags.toggle("--raw", options.inputs.raw, kRawHelp);
    add_view_flags(flags, options);
    add_reading_flags(flags, options.data.reading.overrides);
    add_machine_flags(flags, options);
  };
  Flags evaluate =
      command("evaluate", "Score a trained model: precision, recall, F1, confusion matrix", evaluate_command);
  evaluate.one("--data", options.data.path, text("PATH"),
               "Its test split is scored, or all of it if it has none (mnist)");
  evaluate.one("--loss", options.config.recipe.loss, choice<Loss>(), "(cross-entropy)");
  add_use_flags(evaluate);

  Flags predict = command("predict", "Print a trained model's answers as CSV", predict_command);
  predict.arguments("INPUT", options.inputs.paths, "Pictures, folders of them, or CSV, IDX or npz files");
  predict.one("--id", options.inputs.id, text("COLUMN"),
              "Name a table's rows by this column, and print a submission");
  predict.toggle("--probabilities", options.probabilities, "Add a column for each class");
  add_use_flags(predict);

  command("stages", "List each stage, its idea, and whether it runs here", stages_command)
      .one("--device", options.config.placement.device, whole(0, 1024), "Which GPU (default: 0)");

  Flags compare =
      command("compare", "Run one job on every stage: time, speedup, accuracy, error", compare_command);
  compare.one("--seconds", options.seconds, real(), "Stop each stage after this long, and extrapolate (2.5)");
  add_job_flags(compare, options);

  Flags profile =
      command("profile", "Time each GPU kernel of a job, and say what bounds it", profile_command);
  profile.one("--steps", options.steps, whole(1, 1000), "How many steps to watch (64; for v2.naive 2)");
  profile.one("--trace", options.trace, text("FILE"), "Write a timeline that Perfetto opens");
  add_job_flags(profile, options);

  Flags sweep = command("sweep", "Train many settings and seeds at once, and rank them", sweep_command);
  sweep.one("--seeds", options.grid.seeds, whole(1, kMost), "Runs a setting, counting up from --seed (1)");
  sweep.one("--folds", options.grid.folds, whole(2, kMost),
            "Rank by N-fold cross-validation (default: one hold-out)");
  sweep.one("--metric", options.grid.metric, choice<Metric>(),
            "What to rank by (accuracy; for real-valued targets, loss)");
  sweep.one("--at-once", options.grid.most_at_once, whole(1, 1024),
            "At most this many runs at a time (default: as many as fit)");
  sweep.one("--save", options.save, text("FILE"),
            "Write the best setting's weights, trained on all the rows");
  add_ensemble_flag(sweep, options);
  add_job_flags(sweep, options, true);

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw InputError("give a command, such as `train`; --help lists them");
  } catch (const CLI::Success& help) {
    app.exit(help);
  } catch (const CLI::ExtrasError&) {
    throw InputError(
        fmt::format("unknown command or flag: {}; see --help", fmt::join(app.remaining(true), " ")));
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
}

}  // namespace

int run_command_line(int argc, char** argv, const Stages& stages) {
  const auto fail = [](const Message& message, int status) {
    print_note(message);
    return status;
  };
  static_cast<void>(
      std::signal(SIGXFSZ, SIG_IGN));  // a file-size limit then fails a write, as a full disk does
  try {
    parse_and_run(argc, argv, stages);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return fail("cannot write to standard output", kFailed);
    return 0;
  } catch (const Interrupted& error) {
    return fail(error.what(), kInterrupted);
  } catch (const InputError& error) {
    return fail(error.message(), kBadInput);
  } catch (const Error& error) {
    return fail(error.message(), kFailed);
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(fmt::format("{}: {}", error.path1().string(), error.code().message()), kBadInput);
  } catch (const std::bad_alloc&) {
    return fail("out of memory; use less data, or a smaller --batch or model", kFailed);
  } catch (const std::exception& error) {
    return fail(error.what(), kFailed);
  }
}

}  // namespace nnladder
