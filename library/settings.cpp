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

// Each takes one of Settings' ways to spell an option.
template <class T>
void take(std::optional<T>& change, const char* /*name*/, const std::optional<T>& given) {
  change = given;
}
template <class Enum>
void take(std::optional<Enum>& change, const char* name, const std::string& given) {
  change = choice_named<Enum>(name, given);
}
void take(std::optional<Augmentation>& change, const char* name, const std::string& given) {
  change = parsed(name, given, parse_augmentation);
}
void take(std::optional<ClassWeights>& change, const char* name, const std::string& given) {
  change = parsed(name, given, parse_class_weights);
}
void take(std::optional<std::uint64_t>& change, const char* /*name*/, std::uint64_t given) {
  if (given != 0) change = given;
}

RecipeChanges changes_of(const Settings& settings) {
  RecipeChanges changes;
#define NNL_TAKE(field, setting, ...) take(changes.field, #setting, settings.setting);
  NNL_RECIPE_OPTIONS(NNL_TAKE)
#undef NNL_TAKE
  if (settings.betas.empty()) return changes;
  if (settings.betas.size() != 2) throw InputError(setting("betas") + " takes two numbers");
  changes.betas = {settings.betas[0], settings.betas[1]};
  return changes;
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

TestViewChanges test_views_of(const std::string& test_augment, bool test_flip) {
  return {parsed("test_augment", test_augment, parse_test_views),
          test_flip ? std::optional(true) : std::nullopt};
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
          .test_views = test_views_of(settings.test_augment, settings.test_flip),
          .recipe = changes_of(settings),
          .placement = placement_of({settings.stage, settings.precision, settings.threads, settings.device}),
          .ensemble = settings.ensemble,
          .tune = settings.tune,
          .time_limit = settings.time_limit};
}

}  // namespace nnladder
