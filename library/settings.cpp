#include "library/contents.hpp"

namespace nnladder {
namespace {

// Unset if the text is empty.
template <class T, class Text>
std::optional<T> parsed(const char* setting_name, const std::string& text, T (*parse)(Text)) {
  try {
    return text.empty() ? std::nullopt : std::optional(parse(text));
  } catch (const InputError& error) {
    throw InputError(setting(setting_name) + ": " + error.message());
  }
}

RecipeChanges changes_of(const Settings& settings) {
  if (!settings.betas.empty() && settings.betas.size() != 2)
    throw InputError(setting("betas") + " takes two numbers");
  return {.epochs = settings.epochs,
          .batch = settings.batch,
          .rate = settings.learning_rate,
          .optimizer = choice_named<Optimizer>("optimizer", settings.optimizer),
          .momentum = settings.momentum,
          .betas = settings.betas.empty() ? std::nullopt
                                          : std::optional(std::array{settings.betas[0], settings.betas[1]}),
          .weight_decay = settings.weight_decay,
          .schedule = choice_named<Schedule>("schedule", settings.schedule),
          .loss = choice_named<Loss>("loss", settings.loss),
          .initialization = choice_named<Initialization>("init", settings.init),
          .seed = settings.seed != 0 ? std::optional(settings.seed) : std::nullopt,
          .shuffle = settings.shuffle,
          .augmentation = parsed("augment", settings.augment, parse_augmentation),
          .label_smoothing = settings.label_smoothing,
          .class_weights = choice_named<ClassWeights>("class_weights", settings.class_weights)};
}

}  // namespace

Overrides overrides_of(const Reading& reading) {
  return {.categorical = reading.categorical,
          .numeric = reading.numeric,
          .decimal = choice_named<DecimalMark>("decimal", reading.decimal),
          .date_order = choice_named<DateOrder>("date_order", reading.date_order),
          .separator = parsed("separator", reading.separator, parse_separator),
          .header = reading.header,
          .encoding = reading.encoding,
          .size = parsed("size", reading.size, parse_size)};
}

Config config_of(const Settings& settings) {
  if (const std::optional<double> share = settings.validation_fraction;
      share && (settings.validation || !(*share < 1)))
    throw InputError(setting("validation_fraction") + " must be below 1, and goes without " +
                     setting("validation"));
  return {.model = settings.model == Settings().model ? "" : settings.model,
          .weights = settings.weights,
          .resume = settings.resume,
          .checkpoint = settings.checkpoint,
          .limit = settings.limit,
          .validation =
              settings.validation ? std::optional<double>(settings.validation) : settings.validation_fraction,
          .patience = settings.patience,
          .normalize = settings.normalize,
          .test_flip = settings.test_flip ? std::optional(true) : std::nullopt,
          .recipe = changes_of(settings),
          .placement = placement_of({settings.stage, settings.precision, settings.threads, settings.device})};
}

}  // namespace nnladder
