// nnladder._core: the public header, as the package needs it. _core.pyi has the signatures.
#include <nanobind/stl/optional.h>

#include <algorithm>

#include "python/binding/arrays.hpp"
#include "python/binding/call.hpp"
#include "python/binding/records.hpp"

namespace nnladder::python {
namespace {

using Names = std::vector<std::string>;

// Labels if there are classes, and otherwise real values.
Data data_of(nb::handle samples, nb::handle targets, const Names& classes, const std::string& target_name,
             const Reading& reading, nb::handle groups, nb::handle weights) {
  Examples examples{inputs_of(samples), {.classes = classes, .name = target_name}};
  if (!groups.is_none()) examples.groups = vector_of<std::int32_t>(groups);
  if (!weights.is_none()) examples.weights = vector_of<double>(weights);
  if (classes.empty()) {
    examples.targets.values = vector_of<double>(targets);
  } else {
    examples.targets.labels = vector_of<std::int32_t>(targets);
  }
  return Call().run([&] { return Data::of(std::move(examples), reading); });
}

nb::tuple tuple_of(Examples examples) {
  Targets& targets = examples.targets;
  return nb::make_tuple(
      samples_of(std::move(examples.inputs)),
      targets.classes.empty() ? numpy_of(std::move(targets.values)) : numpy_of(std::move(targets.labels)),
      targets.classes);
}

nb::tuple read(const std::string& path, const std::string& label, const std::string& test_path,
               const std::string& loss, const Names& drop, const Reading& reading, nb::handle listener) {
  Call call(listener);
  const Data data = call.run([&] {
    Data read = Data::read({path, label, test_path, loss == "mse", loss == "cross-entropy", drop, reading});
    std::ranges::for_each(read.notes(), call.note());
    return read;
  });
  return nb::make_tuple(tuple_of(data.training_examples()), tuple_of(data.test_examples()));
}

// It empties `data`, so that samples which it had to copy can be scaled in place.
Network train(Data& data, const Settings& settings, nb::handle listener, bool shows_progress) {
  Call call(listener);
  Observer observer{.note = call.note(), .stop = call.stop()};
  if (shows_progress) {
    observer.progress = [&](const TrainingProgress& now) {
      call.tell("progress", now.epoch, now.epochs, now.steps_done, now.steps);
    };
    observer.end_epoch = [&](int number, const Epoch& epoch) { call.tell("end_epoch", number, epoch); };
    observer.end_part = [&](int number, int parts, const Part& part) {
      call.tell("end_part", number, parts, part);
    };
  }
  return call.run([&] { return Network::train(std::move(data), settings, observer); });
}

Sweep sweep(const Data& data, const Settings& settings, const Grid& grid, nb::handle listener,
            bool shows_progress) {
  Call call(listener);
  SweepObserver observer{.note = call.note(), .stop = call.stop()};
  if (shows_progress) observer.progress = [&](int done, int runs) { call.tell("end_run", done, runs); };
  return call.run([&] { return Sweep::run(data, settings, grid, observer); });
}

nb::object outputs(const Network::Predictor& predictor, nb::handle samples, const Reading& reading,
                   nb::handle listener) {
  Inputs inputs = inputs_of(samples);
  Call call(listener);
  return numpy_of(call.run([&] {
    return predictor.outputs(std::move(inputs), {.note = call.note(), .stop = call.stop()}, reading);
  }));
}

void bind_network(nb::module_& module) {
  nb::class_<Network::Predictor>(module, "Predictor").def("outputs", outputs);
  nb::class_<Network>(module, "Network")
      .def_static("load",
                  [](const std::string& path) { return Call().run([&] { return Network::load(path); }); })
      .def("save",
           [](const Network& network, const std::string& path) { Call().run([&] { network.save(path); }); })
      .def("__getstate__",
           [](const Network& network) {
             const std::vector<std::uint8_t> file = network.to_bytes();
             return nb::bytes(file.data(), file.size());
           })
      .def("__setstate__",
           [](Network& network, const nb::bytes& file) {
             new (&network) Network(Network::from_bytes({file.c_str(), file.c_str() + file.size()}));
           })
      .def("test_augment", &Network::test_augment)
      .def("with_test_augment", &Network::with_test_augment)
      .def("with_test_flip", &Network::with_test_flip)
      .def("model", &Network::model)
      .def("shape", &Network::shape)
      .def("classes", &Network::classes)
      .def("report", &Network::report)
      .def("members", &Network::members)
      .def("shares", &Network::shares)
      .def("layers", &Network::layers)
      .def("preprocessing", &Network::preprocessing)
      .def("predictor", [](const Network& network, const Settings& settings) {
        return Call().run([&] {
          return network.predictor({settings.stage, settings.precision, settings.threads, settings.device});
        });
      });
}

void raise_in_python(const std::exception_ptr& thrown, void* divergence_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& failure) {
    PyErr_SetObject(PyExc_OSError, nb::make_tuple(failure.code().value(), for_display(failure.what())).ptr());
  } catch (const std::runtime_error& failure) {
    PyObject* type = PyExc_RuntimeError;
    if (kind_of(failure) == Failure::kBadInput) type = PyExc_ValueError;
    if (kind_of(failure) == Failure::kDivergence) type = static_cast<PyObject*>(divergence_error);
    PyErr_SetString(type, in_pythons_terms(failure.what()).c_str());
  }
}

void bind(nb::module_& module) {
  PyObject* const divergence_error = PyErr_NewExceptionWithDoc(
      "nnladder.DivergenceError", "The loss stopped being finite, or ended far above where it began.",
      PyExc_RuntimeError, nullptr);
  if (divergence_error == nullptr) throw nb::python_error();
  module.attr("DivergenceError") = nb::handle(divergence_error);
  nb::register_exception_translator(raise_in_python, divergence_error);
  nb::set_leak_warnings(false);  // Python need not free a user's models at exit
  module.attr("__version__") = NNL_VERSION;

  bind_records(module);
  bind_network(module);
  nb::class_<Data>(module, "Data")
      .def_static("of", data_of, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
                  nb::arg().none(), nb::keep_alive<0, 1>())
      .def("validated_on", &Data::validated_on, nb::keep_alive<0, 1>(), nb::keep_alive<0, 2>());
  module.def("read", read);
  module.def("train", train);
  module.def("sweep", sweep);
}

}  // namespace
}  // namespace nnladder::python

NB_MODULE(_core, module) { nnladder::python::bind(module); }  // NOLINT(performance-unnecessary-value-param)
