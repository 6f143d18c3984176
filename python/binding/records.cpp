#include "python/binding/records.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>

#include "common/workflow/recipe_options.hpp"
#include "python/binding/arrays.hpp"

namespace nnladder::python {
namespace {

// Its parameter's name, which for the seed is scikit-learn's.
std::string parameter_of(std::string flag) {
  std::ranges::replace(flag, '-', '_');
  return flag == "seed" ? "random_state" : flag;
}

// The Python type that a setting takes, whether or not it is optional.
template <class T>
const char* type_of(T Settings::* /*member*/) {
  if (std::is_same_v<T, std::string>) return "str";
  if (std::is_same_v<T, std::optional<bool>>) return "bool";
  return std::is_same_v<T, std::optional<double>> ? "float" : "int";
}

void bind_requests(nb::module_& module) {
  nb::class_<Settings> settings(module, "Settings");
  const nb::dict types;
  const auto bind_option = [&](const std::string& name, auto member) {
    settings.def_rw(name.c_str(), member);
    types[name.c_str()] = type_of(member);
  };
#define NNL_BIND(field, setting, flag, ...) bind_option(parameter_of(flag), &Settings::setting);
  NNL_RECIPE_OPTIONS(NNL_BIND)
#undef NNL_BIND
  module.attr("RECIPE_OPTIONS") = types;
  settings.def(nb::init())
      .def_rw("model", &Settings::model)
      .def_rw("betas", &Settings::betas)
      .def_rw("test_flip", &Settings::test_flip)
      .def_rw("test_augment", &Settings::test_augment)
      .def_rw("normalize", &Settings::normalize)
      .def_rw("limit", &Settings::limit)
      .def_rw("validation", &Settings::validation)
      .def_rw("validation_fraction", &Settings::validation_fraction)
      .def_rw("patience", &Settings::patience)
      .def_rw("ensemble", &Settings::ensemble)
      .def_rw("tune", &Settings::tune)
      .def_rw("time_limit", &Settings::time_limit)
      .def_rw("weights", &Settings::weights)
      .def_rw("checkpoint", &Settings::checkpoint)
      .def_rw("resume", &Settings::resume)
      .def_rw("stage", &Settings::stage)
      .def_rw("precision", &Settings::precision)
      .def_rw("threads", &Settings::threads)
      .def_rw("device", &Settings::device);
  nb::class_<Reading>(module, "Reading")
      .def(nb::init())
      .def_rw("categorical", &Reading::categorical)
      .def_rw("numeric", &Reading::numeric)
      .def_rw("decimal", &Reading::decimal)
      .def_rw("date_order", &Reading::date_order)
      .def_rw("size", &Reading::size)
      .def_rw("separator", &Reading::separator)
      .def_rw("header", &Reading::header)
      .def_rw("encoding", &Reading::encoding);
  nb::class_<Grid>(module, "Grid")
      .def(nb::init())
      .def_rw("model", &Grid::models)
      .def_rw("batch", &Grid::batches)
      .def_rw("optimizer", &Grid::optimizers)
      .def_rw("lr", &Grid::learning_rates)
      .def_rw("momentum", &Grid::momenta)
      .def_rw("weight_decay", &Grid::weight_decays)
      .def_rw("seeds", &Grid::seeds)
      .def_rw("folds", &Grid::folds)
      .def_rw("others", &Grid::others)
      .def_rw("splits", &Grid::splits)
      .def_rw("metric", &Grid::metric);
  nb::class_<Split>(module, "Split").def(nb::init<std::vector<int>, std::vector<int>>());
}

void bind_results(nb::module_& module) {
  nb::class_<Scores>(module, "Scores").def_ro("loss", &Scores::loss).def_ro("accuracy", &Scores::accuracy);
  nb::class_<Epoch>(module, "Epoch")
      .def_ro("training", &Epoch::training)
      .def_ro("validation", &Epoch::validation)
      .def_ro("seconds", &Epoch::seconds);
  nb::class_<Part>(module, "Part")
      .def_ro("model", &Part::model)
      .def_ro("lr", &Part::learning_rate)
      .def_ro("weight_decay", &Part::weight_decay)
      .def_ro("epochs", &Part::epochs)
      .def_ro("held_out", &Part::held_out)
      .def_ro("best_epoch", &Part::best_epoch)
      .def_ro("diverged", &Part::diverged)
      .def_ro("share", &Part::share);
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("scores", &Evaluation::scores)
      .def_ro("rmse", &Evaluation::rmse)
      .def_ro("auc", &Evaluation::auc);
  nb::class_<TrainingReport>(module, "Report")
      .def_ro("stage", &TrainingReport::stage)
      .def_ro("precision", &TrainingReport::precision)
      .def_ro("device", &TrainingReport::device)
      .def_ro("history", &TrainingReport::history)
      .def_ro("parts", &TrainingReport::parts)
      .def_ro("out_of_fold", &TrainingReport::out_of_fold)
      .def_ro("best_epoch", &TrainingReport::best_epoch);
  nb::class_<Sweep::Row>(module, "SweepRow")
      .def_ro("settings", &Sweep::Row::settings)
      .def_ro("runs", &Sweep::Row::runs)
      .def_ro("diverged", &Sweep::Row::diverged)
      .def_ro("mean", &Sweep::Row::mean)
      .def_ro("spread", &Sweep::Row::spread);
  nb::class_<Sweep>(module, "Sweep")
      .def_ro("ranking", &Sweep::ranking)
      .def_ro("stage", &Sweep::stage)
      .def_ro("at_once", &Sweep::at_once)
      .def_ro("seconds", &Sweep::seconds);
}

void bind_descriptions(nb::module_& module) {
  using Layer = LayerDescription;
  nb::class_<SampleShape>(module, "Shape")
      .def_ro("channels", &SampleShape::channels)
      .def_ro("height", &SampleShape::height)
      .def_ro("width", &SampleShape::width);
  nb::class_<Ramp>(module, "Ramp")
      .def_ro("source", &Ramp::source)
      .def_ro("zero", &Ramp::zero)
      .def_ro("slope", &Ramp::slope)
      .def_ro("low", &Ramp::low)
      .def_ro("high", &Ramp::high);
  nb::class_<Layer>(module, "Layer")
      .def_ro("ramps", &Layer::ramps)
      .def_ro("kind", &Layer::kind)
      .def_ro("input", &Layer::input)
      .def_ro("output", &Layer::output)
      .def_ro("kernel", &Layer::kernel)
      .def_ro("stride", &Layer::stride)
      .def_ro("padding", &Layer::padding)
      .def_ro("dropout", &Layer::dropout)
      .def_ro("first_layer", &Layer::first_layer)
      .def_ro("is_flat", &Layer::is_flat)
      .def("running_means", [](const Layer& layer) { return numpy_of(layer.running_means); })
      .def("running_variances", [](const Layer& layer) { return numpy_of(layer.running_variances); })
      .def("weights", [](const Layer& layer) { return numpy_of(layer.weights); })
      .def("biases", [](const Layer& layer) { return numpy_of(layer.biases); });
  nb::class_<ColumnEncoding>(module, "ColumnEncoding")
      .def_ro("name", &ColumnEncoding::name)
      .def_ro("position", &ColumnEncoding::position)
      .def_ro("is_text", &ColumnEncoding::is_text)
      .def_ro("categories", &ColumnEncoding::categories)
      .def_ro("flags_gaps", &ColumnEncoding::flags_gaps)
      .def_ro("is_date", &ColumnEncoding::is_date)
      .def_ro("hours", &ColumnEncoding::hours)
      .def_ro("weekdays", &ColumnEncoding::weekdays)
      .def_ro("months", &ColumnEncoding::months);
  nb::class_<Preprocessing>(module, "Preprocessing")
      .def_ro("columns", &Preprocessing::columns)
      .def_ro("divisor", &Preprocessing::divisor)
      .def_ro("means", &Preprocessing::means)
      .def_ro("deviations", &Preprocessing::deviations)
      .def_ro("target_means", &Preprocessing::target_means)
      .def_ro("target_deviations", &Preprocessing::target_deviations);
}

}  // namespace

void bind_records(nb::module_& module) {
  bind_requests(module);
  bind_results(module);
  bind_descriptions(module);
}

}  // namespace nnladder::python
