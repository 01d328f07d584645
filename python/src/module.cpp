// The extension module `shapelane._core`, which only the package uses. `_core.pyi` has its types.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include <shapelane/detail/generation.hpp>
#include <shapelane/detail/introspection.hpp>
#include <shapelane/detail/pooled_model.hpp>
#include <shapelane/shapelane.hpp>

#include "arrays.hpp"
#include "base/errors.hpp"
#include "declarations.hpp"
#include "generator_wrapper.hpp"
#include "map_pipeline.hpp"
#include "model/model_folder.hpp"
#include "options/session_options.hpp"

namespace shapelane::python {
namespace {

namespace fs = std::filesystem;
using namespace nb::literals;

/// The converted inputs of one request, wrapped so that Python can hold them as one object.
struct Request {
  Tensors inputs;
};

const char* name_of(ErrorCode code) {
  switch (code) {
    using enum ErrorCode;
    case bad_setup:
      return "bad_setup";
    case bad_model:
      return "bad_model";
    case bad_input:
      return "bad_input";
    case unavailable:
      return "unavailable";
    case cancelled:
      return "cancelled";
    case timed_out:
      return "timed_out";
    case busy:
      return "busy";
    case closed:
      return "closed";
    case failed:
      break;
  }
  return "failed";
}

void translate(const std::exception_ptr& thrown, void* type) {
  const auto raise = [&](ErrorCode code, const char* what) {
    const nb::handle error_type(static_cast<PyObject*>(type));
    PyErr_SetObject(error_type.ptr(), error_type(name_of(code), to_text(what)).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.code(), error.what());
  } catch (const fs::filesystem_error& error) {
    raise(ErrorCode::bad_setup, error.what());
  }
}

Provider make_provider(std::string name, OptionMap options, const OptionMap& raw_options,
                       std::optional<std::uintptr_t> stream) {
  if (stream) {
    // Only a provider's struct can set a pointer. All of NVIDIA's providers use CUDA's key for it.
    options.merge(OptionMap(Provider(Cuda{.stream = std::bit_cast<void*>(*stream)}).options()));
  }
  Provider provider(std::move(name), std::move(options));
  for (const auto& [key, value] : raw_options) {
    provider = provider.with_raw_option(key, value);
  }
  return provider;
}

/// None if the provider can run here. Otherwise the reason that it cannot, and the remedy.
nb::object provider_problem(std::string_view name) {
  const ProviderStatus status = provider_status(name);
  if (status.availability == Availability::usable) {
    return nb::none();
  }
  return nb::make_tuple(to_text(status.reason), to_text(status.cure));
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list all;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (const Dimension& axis : tensor.shape.value_or(std::vector<Dimension>())) {
      shape.append(axis.size           ? nb::cast(*axis.size)
                   : axis.name.empty() ? nb::none()
                                       : to_text(axis.name));
    }
    all.append(
        nb::make_tuple(to_text(tensor.name), to_string(tensor.type), shape, tensor.optional));
  }
  return all;
}

RunOptions make_run_options(std::vector<std::string> outputs, Tensors buffers,
                            std::optional<int> gpu, std::optional<std::string_view> mode,
                            std::optional<double> start_within, bool refuse_when_full,
                            std::uint64_t priority, const std::optional<Stream>& stream) {
  RunOptions options{.outputs = std::move(outputs),
                     .buffers = std::move(buffers),
                     .output_device = gpu ? Device::cuda(*gpu) : Device{},
                     .refuse_when_full = refuse_when_full,
                     .priority = priority,
                     .stream = stream};
  if (mode) {
    options.performance_mode = from_string<Qnn::PerformanceMode>(*mode);
  }
  // A deadline beyond 100 years is treated as no deadline, because it could overflow the clock.
  if (start_within && Seconds(*start_within) < std::chrono::years(100)) {
    options.deadline = std::chrono::steady_clock::now() +
                       std::chrono::duration_cast<std::chrono::steady_clock::duration>(
                           Seconds(std::max(*start_within, 0.0)));
  }
  return options;
}

template <class T>
void bind_option(nb::class_<SessionOptions>& options, const char* name, T SessionOptions::*field) {
  options.def_rw(name, field);
}

/// Python gives a size as a number of bytes, or as text with a unit.
void bind_option(nb::class_<SessionOptions>& options, const char* name,
                 std::optional<ByteSize> SessionOptions::*field) {
  options.def_prop_rw(
      name,
      [field](const SessionOptions& self) {
        return self.*field ? std::optional((self.*field)->bytes) : std::nullopt;
      },
      [field](SessionOptions& self, nb::handle size) {
        self.*field = ByteSize::parse(nb::cast<std::string>(nb::str(size)));
      });
}

/// Python gives an enum's value by its name.
template <detail::Named Enum>
void bind_option(nb::class_<SessionOptions>& options, const char* name,
                 std::optional<Enum> SessionOptions::*field) {
  options.def_prop_rw(
      name,
      [field](const SessionOptions& self) {
        return self.*field ? std::optional(to_string(*(self.*field))) : std::nullopt;
      },
      [field, name](SessionOptions& self, std::string_view text) {
        self.*field = prefix_errors(name, [&] { return from_string<Enum>(text); });
      });
}

void bind_setup(nb::module_& module) {
  nb::class_<Provider>(module, "Provider")
      .def(nb::new_(&make_provider), "name"_a, "options"_a, "raw_options"_a, "stream"_a.none());
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def_static("parse", Profile::parse)
      .def("set_range", [](Profile& profile, std::string_view dimension, std::int64_t min,
                           std::int64_t opt, std::int64_t max) {
        profile.set_range(dimension, {min, opt, max});
      });
  nb::class_<SessionOptions> options(module, "SessionOptions");
  options.def(nb::init<>()).def("drop_conflicts_with", drop_conflicting_options);
  for (const SessionOption& option : session_option_table) {
    std::visit([&](auto field) { bind_option(options, option.name, field); }, option.field);
  }
  nb::class_<Plan>(module, "Plan")
      .def(nb::new_([](const fs::path& model) { return Plan{model_file_at(model)}; }))
      .def_static("load", Plan::load)
      .def("save", &Plan::save)
      .def_ro("model", &Plan::model)
      .def_ro("original", &Plan::original)
      .def_rw("options", &Plan::options);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const fs::path&>(), nb::call_guard<GilRelease>())
      .def_static(
          "from_memory",
          [](const nb::bytes& bytes) {
            return Model::from_memory(std::as_bytes(std::span(bytes.c_str(), bytes.size())));
          })
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("declarations", declarations_of)
      .def("metadata", metadata_of);
  module.def("model_folder_of", model_folder_of);
  module.def("resolve_pooling", introspection::resolve_pooling);
  module.def("apply_pooling", introspection::apply_pooling);
}

void bind_requests(nb::module_& module) {
  const nb::class_<Stream> stream(module, "Stream",
                                  "The state of one stream, from `Session.open_stream`.");
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::new_(&make_run_options), "outputs"_a, "buffers"_a, "gpu"_a.none(),
           "performance_mode"_a.none(), "start_within"_a.none(), "refuse_when_full"_a, "priority"_a,
           "stream"_a.none());
  nb::class_<Request>(module, "Request")
      .def(nb::new_([](nb::handle feed, nb::handle converter, bool copy) {
             InputCopier copier;
             return Request{to_request(feed, converter, copy ? &copier : nullptr)};
           }),
           "feed"_a.none(), "converter"_a, "copy"_a);
  nb::class_<Pending>(module, "Pending")
      .def(
          "wait",
          [](const Pending& pending, std::optional<double> timeout) {
            return wait(pending, timeout ? std::optional(Seconds(*timeout)) : std::nullopt);
          },
          "timeout"_a.none())
      .def("get",
           [](const Pending& pending, const std::vector<std::string>& names, nb::handle converter) {
             wait(pending);
             run_deferred_work();
             return to_output_list(pending.get(), names, converter);
           })
      .def("cancel", &Pending::cancel)
      .def("abandon", &Pending::abandon)
      .def("post_when_done", [](const Pending& pending, std::uint64_t token) {
        pending.on_done([token](const Pending& /*ended*/) { post_completion(token); });
      });
  module.def("post_completion", post_completion);
  module.def("take_completions", take_completions);
  module.def("refuse_after_fork", [] { throw error_after_fork(); });
}

/// The report as JSON, and as text.
template <class Wrapper>
nb::object report_of(const Wrapper& wrapper) {
  const Report report = wrapper.report();
  std::ostringstream text;
  text << report;
  return nb::make_tuple(to_text(to_json(report)), to_text(text.str()));
}

void bind_session(nb::module_& module) {
  nb::class_<SessionWrapper>(module, "SessionWrapper")
      .def(nb::init<const Model&, const SessionOptions&>())
      .def(
          "run",
          [](SessionWrapper& wrapper, nb::handle feed, const RunOptions& options,
             const std::vector<std::string>& names, nb::handle converter) {
            run_deferred_work();
            const Tensors outputs = wrapper.run(to_request(feed, converter), options);
            run_deferred_work();
            return to_output_list(outputs, names, converter);
          },
          "feed"_a.none(), "options"_a, "names"_a, "converter"_a)
      .def("submit",
           [](SessionWrapper& wrapper, const Request& request, RunOptions options,
              bool refuse_when_full) {
             run_deferred_work();
             options.refuse_when_full |= refuse_when_full;
             return wrapper.submit(request.inputs, options);
           })
      .def(
          "warm_up",
          [](SessionWrapper& wrapper, const std::optional<std::vector<Request>>& samples,
             const RunOptions& options) {
            std::optional<std::vector<Tensors>> inputs;
            if (samples) {
              std::ranges::transform(*samples, std::back_inserter(inputs.emplace()),
                                     &Request::inputs);
            }
            wrapper.warm_up(inputs, options);
          },
          "samples"_a.none(), "options"_a)
      .def("open_stream", &SessionWrapper::open_stream)
      .def("report", report_of<SessionWrapper>)
      .def("inferred_outputs",
           [](const SessionWrapper& wrapper) { return describe(wrapper.inferred_outputs()); })
      .def("close", &SessionWrapper::close);
  nb::class_<MapPipeline>(module, "MapPipeline")
      .def(nb::init<SessionWrapper&, RunOptions, std::size_t, bool>(), nb::keep_alive<1, 2>())
      .def("next", &MapPipeline::next)
      .def("finish", &MapPipeline::finish)
      .def("cancel_remaining", &MapPipeline::cancel_remaining);
}

GeneratorOptions make_generator_options(std::optional<std::string_view> memory_budget,
                                        std::optional<std::int64_t> max_streams,
                                        std::optional<std::int64_t> context_length) {
  GeneratorOptions options{.max_streams = max_streams, .context_length = context_length};
  if (memory_budget) {
    options.memory_budget =
        prefix_errors("memory_budget", [&] { return ByteSize::parse(*memory_budget); });
  }
  return options;
}

void bind_generator(nb::module_& module) {
  module.def("find_decoder", introspection::find_decoder);
  nb::class_<GeneratorOptions>(module, "GeneratorOptions")
      .def(nb::new_(&make_generator_options), "memory_budget"_a.none(), "max_streams"_a.none(),
           "context_length"_a.none());
  nb::class_<StreamOptions>(module, "StreamOptions")
      .def(nb::init<>())
      .def_rw("max_tokens", &StreamOptions::max_tokens)
      .def_rw("temperature", &StreamOptions::temperature)
      .def_rw("top_k", &StreamOptions::top_k)
      .def_rw("top_p", &StreamOptions::top_p)
      .def_rw("seed", &StreamOptions::seed)
      .def_rw("stop_tokens", &StreamOptions::stop_tokens)
      .def_rw("suppressed_tokens", &StreamOptions::suppressed_tokens)
      .def_rw("forced_tokens", &StreamOptions::forced_tokens);
  nb::class_<TokenQueue>(module, "TokenQueue").def(nb::init<>()).def("take", &TokenQueue::take);
  nb::class_<GeneratorWrapper>(module, "GeneratorWrapper")
      .def(nb::init<const fs::path&, const SessionOptions&, const GeneratorOptions&>())
      .def("request_signature", &GeneratorWrapper::request_signature)
      .def(
          "submit",
          [](GeneratorWrapper& wrapper, const Request& request, const StreamOptions& options,
             const TokenQueue* tokens) {
            run_deferred_work();
            return wrapper.submit(request.inputs, options, tokens);
          },
          "request"_a, "options"_a, "tokens"_a.none())
      .def("report", report_of<GeneratorWrapper>)
      .def("close", &GeneratorWrapper::close);
}

}  // namespace

void bind(nb::module_& module) {
  // Daemon threads hold their objects until the process exits, which is not a leak.
  nb::set_leak_warnings(false);
  nb::object error_type = nb::module_::import_("shapelane._errors").attr("Error");
  nb::register_exception_translator(translate, error_type.release().ptr());
  init_process_state();
  // `atexit` would be too early, because Python code may use a session until the interpreter ends.
  Py_AtExit([] {
    // A daemon thread may be waiting for a request, or for room in a queue, so cancel first.
    SessionWrapper::cancel_all();
    GeneratorWrapper::cancel_all();
    wait_for_callers();
    SessionWrapper::free_all();
    GeneratorWrapper::free_all();
  });
  module.def("init_process_state", init_process_state);
  module.def("run_deferred_work", run_deferred_work);
  module.def("version", version);
  module.def("load_runtime", [](const fs::path& library) { return Runtime(library).version(); });
  module.def("synchronize_gpu", introspection::synchronize_gpu, nb::call_guard<GilRelease>());
  module.def("provider_problem", provider_problem);
  bind_tensor(module);
  bind_setup(module);
  bind_requests(module);
  bind_session(module);
  bind_generator(module);
}

}  // namespace shapelane::python

NB_MODULE(_core, module) { shapelane::python::bind(module); }
