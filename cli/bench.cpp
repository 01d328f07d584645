#include <sstream>

#include <shapelane/session.hpp>

#include "baseline/measure.hpp"
#include "baseline/plain_ort.hpp"
#include "bench_table.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "requests.hpp"
#include "support/faults.hpp"
#include "support/json.hpp"
#include "support/numeric.hpp"
#include "support/os.hpp"
#include "support/text.hpp"

namespace shapelane::cli {
namespace {

/// The profile's opt for an axis, by `input:axis` or by the input's whole shape.
std::optional<std::int64_t> size_by_place(const Profile& profile, const TensorInfo& input,
                                          std::size_t axis) {
  if (const auto range = profile.ranges().find(fmt::format("{}:{}", input.name, axis));
      range != profile.ranges().end()) {
    return range->second.opt;
  }
  const Shape shape = profile.dimensions(input.name, Selector::opt).value_or(Shape());
  return axis < shape.size() ? std::optional(shape[axis]) : std::nullopt;
}

/// The profile's opt for a named dimension, given by that name or on any axis that bears it.
std::optional<std::int64_t> size_by_name(const Profile& profile, const Model& model,
                                         const std::string& name) {
  if (const auto range = profile.ranges().find(name); range != profile.ranges().end()) {
    return range->second.opt;
  }
  for (const TensorInfo& input : model.inputs()) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (const auto size = size_by_place(profile, input, axis);
          size && (*input.shape)[axis].name == name) {
        return size;
      }
    }
  }
  return std::nullopt;
}

Tensors made_up_request(const Model& model, const Profile& profile) {
  Tensors request;
  for (const TensorInfo& input : model.inputs()) {
    const auto values = profile.shape_values(input.name, Selector::opt);
    if (input.optional && !values) {
      continue;
    }
    Shape shape;
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      const auto size = axis.name.empty() ? size_by_place(profile, input, shape.size())
                                          : size_by_name(profile, model, axis.name);
      shape.push_back(size.value_or(axis.size.value_or(1)));
    }
    note(fmt::format("made up input {} with the {} {}", quote(input.name),
                     values ? "values" : "shape", describe(values.value_or(shape))));
    request[input.name] =
        values ? convert({shape, *values}, input.type) : made_up(input.type, shape);
  }
  return request;
}

std::vector<Tensors> gather_requests(const Arguments& arguments, const Model& model,
                                     const SessionOptions& options) {
  if (arguments.inputs.empty()) {
    // Faults in a profile are better told as such than as faults in a request made from it.
    inspect(model, options);
    std::vector<Profile> profiles =
        Profile::parse_shapes(model, "", arguments.setup.request_shapes, "");
    profiles.insert(profiles.end(), options.profiles.begin(), options.profiles.end());
    return {made_up_request(model, profiles.empty() ? Profile() : profiles.front())};
  }
  const auto files = list_requests(arguments.inputs);
  if (!files) {
    return {read_request(model, arguments.inputs)};
  }
  std::vector<Tensors> requests;
  for (const std::filesystem::path& file : *files) {
    requests.push_back(read_request(model, {to_utf8(std::filesystem::absolute(file))}));
  }
  return requests;
}

/// The part of a child process: loads one side alone, and passes once over the requests.
int measure_cold_start(const Arguments& arguments, const Model& model,
                       const SessionOptions& options) {
  const std::vector<std::string_view> order = split(arguments.cold_start, ':');
  const std::optional<std::int64_t> number = parse_integer(order.back());
  const std::optional<int> gpu = number ? std::optional(static_cast<int>(*number)) : std::nullopt;
  const std::vector<Tensors> requests = gather_requests(arguments, model, options);
  // Both sides need the libraries and the GPU's context, so neither is charged for them.
  const Runtime runtime;
  if (gpu) {
    provider_status("cuda");
  }
  const std::uint64_t gpu_before = gpu ? gpu_memory_in_use(*gpu) : 0;

  std::function<void(const Tensors&)> run;
  const double load = seconds_for([&] {
    if (order.front() == "plain") {
      run = [plain = PlainOrt(model, gpu, options)](const Tensors& inputs) { plain.run(inputs); };
    } else {
      run = [session = std::make_shared<Session>(model, options)](const Tensors& inputs) {
        session->run(inputs);
      };
    }
  });
  const double first = seconds_for([&] { run(requests.front()); });
  constexpr std::size_t enough_for_a_lane = 4;
  for (std::size_t i = 1; i < std::max(requests.size(), enough_for_a_lane); ++i) {
    run(requests[i % requests.size()]);
  }
  const std::uint64_t gpu_after = gpu ? gpu_memory_in_use(*gpu) : 0;
  os::write_stdout(
      dump({{"load_ms", load * 1e3},
            {"first_request_ms", first * 1e3},
            {"peak_host_bytes", os::peak_resident_memory()},
            {"gpu_bytes", gpu ? Json(std::max(gpu_after, gpu_before) - gpu_before) : Json()}}));
  return 0;
}

/// A process of its own gives each side the same cold start, and its own peak memory.
Json cold_start_of(std::string_view side, std::optional<int> gpu, const Arguments& arguments) {
  std::vector<std::string> words = arguments.words;
  words.insert(words.begin() + 1,
               fmt::format("--cold-start={}{}", side, gpu ? fmt::format(":{}", *gpu) : ""));
  const os::Finished child = os::run_program(os::executable(), words);
  if (child.status != 0) {
    fail(ErrorCode::failed,
         fmt::format("the cold start of {} ended with status {}", side, child.status));
  }
  return Json::parse(child.output);
}

/// A call that runs the next of `calls`, round and round.
std::function<void()> in_rotation(std::vector<std::function<void()>> calls) {
  return [calls = std::move(calls), next = std::size_t{}]() mutable {
    calls[next++ % calls.size()]();
  };
}

void add_timings(Json& side, const Timings& timings) {
  for (const int percent : {50, 90, 99}) {
    side[fmt::format("p{}_ms", percent)] = timings.percentile(percent) * 1e3;
  }
  side["requests_per_second"] = timings.calls_per_second();
  side["timed_requests"] = timings.count();
}

std::optional<int> gpu_of(const Report& report) {
  const auto id = report.options.find("device_id");
  const int index = id == report.options.end() ? 0 : std::stoi(id->second);
  return report.provider == "cuda" ? std::optional(index) : std::nullopt;
}

}  // namespace

int bench_command(const Arguments& arguments) {
  const Plan plan = arguments.setup.to_plan();
  const Model model(plan.model);
  if (!arguments.cold_start.empty()) {
    return measure_cold_start(arguments, model, plan.options);
  }
  const std::vector<Tensors> requests = gather_requests(arguments, model, plan.options);
  const Session session(model, plan.options);
  session.warm_up(requests);
  const std::optional<int> gpu = gpu_of(session.report());
  Json ours = cold_start_of("shapelane", gpu, arguments);
  Json theirs = cold_start_of("plain", gpu, arguments);

  const PlainOrt plain(model, gpu, plan.options);
  std::vector<std::function<void()>> our_calls;
  std::vector<std::function<void()>> their_calls;
  double error = 0;
  for (const Tensors& request : requests) {
    error = std::max(error, largest_error(session.run(request), plain.run(request)));
    our_calls.emplace_back([&] { session.run(request); });
    their_calls.push_back(plain.bind(request));
  }
  std::vector<Timings> timings;
  {
    Progress progress("timing");
    timings = race({in_rotation(our_calls), in_rotation(their_calls)}, Seconds(arguments.seconds),
                   [&](double fraction) { progress.show(fraction); });
  }
  add_timings(ours, timings[0]);
  add_timings(theirs, timings[1]);

  const Report report = session.report();
  const Json results = {{"shapelane", ours},
                        {"plain", theirs},
                        {"speedup", timings[0].calls_per_second() / timings[1].calls_per_second()},
                        {"relative_error", error},
                        {"report", Json::parse(to_json(report))}};
  std::ostringstream text;
  text << bench_table(results) << '\n' << report;
  os::write_stdout(arguments.json ? dump(results) : text.str());
  return 0;
}

}  // namespace shapelane::cli
