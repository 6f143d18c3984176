#include "app/command_line.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "app/commands.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;
constexpr int kInterrupted = 130;

// Adds flags to one command, under headings. Values are parsed here and not by CLI11, which reads 010 as
// eight and lets NaN through a range.
class Flags {
 public:
  explicit Flags(CLI::App* command) : command_(command) {}

  void heading(const char* text) { heading_ = text; }

  void text(const char* flag, const char* kind, std::string& target, const char* help) {
    value(flag, kind, help, [flag, &target](const std::string& given) {
      if (given.empty()) throw InputError(fmt::format("{}: the value is empty", flag));
      target = given;
    });
  }

  template <class Target, class Number>
  void whole(const char* flag, Target& target, Number low, Number high, const char* help) {
    value(flag, "N", help, [=, &target](const std::string& given) {
      const auto number = parse_number<Number>(given);
      if (!number || *number < low || *number > high) {
        throw InputError(fmt::format("{}: '{}' is not a whole number from {} to {}", flag, given, low, high));
      }
      target = Number{*number};
    });
  }

  template <class Target>
  void real(const char* flag, Target& target, double below, const char* help) {
    value(flag, "X", help,
          [=, &target](const std::string& given) { target = parse_real(flag, given, below); });
  }

  // One value for `single`; or, in a sweep, a list, whose first value stands for it in the plan.
  void swept(const char* flag, std::optional<double>& single, std::vector<double>* list, double below,
             const char* help) {
    if (list == nullptr) return real(flag, single, below, help);
    value(flag, "X,...", help, [=, &single](const std::string& given) {
      for (const std::string& part : split(given, ',')) list->push_back(parse_real(flag, part, below));
      single = list->front();
    });
  }

  void pair(const char* flag, std::optional<std::array<double, 2>>& target, double below, const char* help) {
    value(flag, "A,B", help, [=, &target](const std::string& given) {
      const std::vector<std::string> parts = split(given, ',');
      if (parts.size() != 2) throw InputError(fmt::format("{} takes two numbers, such as 0.9,0.999", flag));
      target = {parse_real(flag, parts[0], below), parse_real(flag, parts[1], below)};
    });
  }

  // Among the enumerators from `first` on.
  template <class Enum>
  void choice(const char* flag, std::optional<Enum>& target, const char* help, Enum first = {}) {
    static constexpr auto kNames = names_of(Enum{});
    const std::span names = std::span(kNames).subspan(static_cast<std::size_t>(first));
    value(flag, fmt::format("{}", fmt::join(names, "|")), help, [=, &target](const std::string& given) {
      target = parse_name<Enum>(lowercase(given));
      if (!target || *target < first)
        throw InputError(fmt::format("{}: '{}' is not one of {}", flag, given, fmt::join(names, ", ")));
    });
  }

  void arguments(const char* name, std::vector<std::string>& target, const char* help) {
    command_->add_option(name, target, help);
  }

  void toggle(const char* flag, bool& target, const char* help) {
    command_->add_flag(flag, target, help)->group(heading_);
  }

  void turn_off(const char* flag, std::optional<bool>& target, const char* help) {
    command_->add_flag_callback(flag, [&target] { target = false; }, help)->group(heading_);
  }

 private:
  static double parse_real(const char* flag, const std::string& given, double below) {
    const auto number = parse_number<double>(given);
    if (number && *number >= 0 && *number < below) return *number;
    throw InputError(fmt::format("{}: '{}' is not a number of at least 0{}", flag, given,
                                 std::isfinite(below) ? fmt::format(" and below {}", below) : ""));
  }

  void value(const char* flag, const std::string& kind, const char* help,
             const std::function<void(const std::string&)>& take) {
    command_->add_option_function<std::string>(flag, take, help)
        ->type_name(kind)
        ->group(heading_)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  CLI::App* command_;
  std::string heading_ = "Options";
};

constexpr int kMost = 1'000'000'000;
constexpr double kAny = INFINITY;
constexpr const char* kLabelHelp = "A table's label column: its name, its number from 1, first or last";

void add_machine_flags(Flags& flags, Options& options) {
  flags.heading("Where it runs");
  flags.text("--stage", "S", options.config.placement.stage,
             "A stage such as v3.tiled, a version's best (v1 to v4), or auto (default)");
  flags.choice("--precision", options.config.placement.precision, "Default: the stage's fastest");
  flags.whole("--threads", options.config.placement.threads, 1, kMostThreads,
              "CPU threads (default: as many as help)");
  flags.whole("--device", options.config.placement.device, 0, 1024, "Which GPU (default: 0)");
}

void add_job_flags(Flags& flags, Options& options, bool with_lists = false) {
  const auto list = [&](std::vector<double>& values) { return with_lists ? &values : nullptr; };
  RecipeChanges& recipe = options.config.recipe;
  flags.heading("Data");
  flags.text("--data", "PATH", options.data.path,
             "mnist (default), or IDX, CIFAR, CSV or npz data, or a folder a class of pictures");
  flags.text("--label", "COLUMN", options.data.reading.label, kLabelHelp);
  flags.text("--test-data", "PATH", options.data.test_path,
             "Default: the test split of --data, or a fifth held out");
  flags.whole("--limit", options.config.limit, 1, kMost, "Use only the first N training samples");
  flags.whole("--validation", options.config.validation, 1, kMost,
              "Hold N training samples out and score them each epoch");

  flags.heading("Model");
  flags.text("--model", "M", options.config.model,
             "mlp (default), mlp-deep, mlp-wide, cnn, cnn-wide, or a list of denseN,\n"
             "convCkK[sS][pP], poolN, relu, tanh, sigmoid, softmax: dense64,relu,dense10");
  flags.text("--weights", "FILE", options.config.weights, "Start from these safetensors");
  flags.choice("--init", recipe.initialization, "Default: He before ReLU, else Xavier", Initialization::kHe);

  flags.heading("Recipe (a preset brings its own; the defaults here are for a list of layers)");
  flags.whole("--epochs", recipe.epochs, 0, kMost, "Passes over the data (3); 0 only evaluates");
  flags.whole("--batch", recipe.batch, 1, kMost, "Samples a step (128)");
  flags.choice("--optimizer", recipe.optimizer, "(sgd)");
  flags.swept("--lr", recipe.rate, list(options.grid.rates), kAny,
              "Learning rate, or the schedule's peak (0.1; for Adam 0.001)");
  flags.swept("--momentum", recipe.momentum, list(options.grid.momenta), 1, "SGD's momentum (0)");
  flags.pair("--betas", recipe.betas, 1, "Adam's decay rates (0.9,0.999)");
  flags.swept("--weight-decay", recipe.weight_decay, list(options.grid.weight_decays), kAny,
              "(0; for AdamW 0.01)");
  flags.choice("--schedule", recipe.schedule, "(constant)");
  flags.choice("--loss", recipe.loss, "(cross-entropy; for real-valued targets mse)");
  flags.whole("--seed", recipe.seed, std::uint64_t{0}, ~std::uint64_t{0},
              "Decides the first weights and the order (0)");
  flags.turn_off("--no-shuffle", recipe.shuffle, "Keep the samples' order");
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
  train.text("--save", "FILE", options.save, "Write the trained weights as safetensors");
  train.text("--checkpoint", "FILE", options.config.checkpoint,
             "Write weights and optimizer state after each epoch, and on Ctrl-C");
  train.text("--resume", "FILE", options.config.resume, "Go on from a checkpoint, with its model and recipe");
  add_job_flags(train, options);

  const auto add_use_flags = [&](Flags& flags) {
    flags.text("--weights", "FILE", options.config.weights, "The trained model");
    flags.text("--model", "M", options.config.model, "Its layers, if the file is from PyTorch");
    flags.text("--label", "COLUMN", options.data.reading.label, kLabelHelp);
    add_machine_flags(flags, options);
  };
  Flags evaluate =
      command("evaluate", "Score a trained model: accuracy a class, confusion matrix", evaluate_command);
  evaluate.text("--data", "PATH", options.data.path,
                "Its test split is scored, or all of it if it has none (mnist)");
  evaluate.choice("--loss", options.config.recipe.loss, "(cross-entropy)");
  add_use_flags(evaluate);

  Flags predict = command("predict", "Print a trained model's answers as CSV", predict_command);
  predict.arguments("INPUT", options.inputs.paths, "Pictures, folders of them, or CSV, IDX or npz files");
  predict.toggle("--raw", options.inputs.raw,
                 "Only resize pictures; do not prepare them as MNIST's digits were");
  add_use_flags(predict);

  command("stages", "List each stage, its idea, and whether it runs here", stages_command)
      .whole("--device", options.config.placement.device, 0, 1024, "Which GPU (default: 0)");

  Flags compare =
      command("compare", "Run one job on every stage: time, speedup, accuracy, error", compare_command);
  compare.real("--seconds", options.seconds, kAny, "Stop each stage after this long, and extrapolate (2.5)");
  add_job_flags(compare, options);

  Flags profile =
      command("profile", "Time each GPU kernel of a job, and say what bounds it", profile_command);
  profile.whole("--steps", options.steps, 1, 1000, "How many steps to watch (64; for v2.naive 2)");
  profile.text("--trace", "FILE", options.trace, "Write a timeline that Perfetto opens");
  add_job_flags(profile, options);

  Flags sweep = command("sweep", "Train many settings and seeds at once, and rank them", sweep_command);
  sweep.whole("--seeds", options.grid.seeds, 1, kMost, "Runs a setting, counting up from --seed (1)");
  sweep.whole("--at-once", options.grid.most_at_once, 1, 1024,
              "At most this many runs at a time (default: as many as fit)");
  sweep.text("--save", "FILE", options.save, "Write the best run's weights as safetensors");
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
