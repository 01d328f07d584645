#include "tune/tune.hpp"

#include <array>
#include <charconv>
#include <utility>

#include "base/files.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/overwriting.hpp"
#include "cli/samples.hpp"
#include "console/console.hpp"
#include "requests/request_files.hpp"

namespace shapelane::cli {
namespace {

namespace fs = std::filesystem;

constexpr Seconds default_budget(120);

/// Parses a duration such as `20ms`. A number without a unit is in `bare_unit`, and is refused if
/// `bare_unit` is empty.
Seconds parse_time(std::string_view flag, std::string_view word, std::string_view bare_unit = {}) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}});
  const std::string_view text = trim(word);
  double number = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  const std::string unit = to_lower(trim(text.substr(static_cast<std::size_t>(end - text.data()))));
  for (const auto& [name, seconds] : units) {
    if (name == (unit.empty() ? bare_unit : unit) && number > 0 && number * seconds < 1e7) {
      return Seconds(number * seconds);
    }
  }
  fail(ErrorCode::bad_setup,
       fmt::format("{} is {}, which is not a length of time", flag, quote(word)),
       "give a number above 0 with its unit, as 20ms, 90s or 5m");
}

/// Runs the plan on the samples or, if `run` cannot take them, on a folder of requests.
std::string run_command_for(const Arguments& arguments) {
  const bool has_inputs = !arguments.inputs.empty() && !arguments.tune.has_temporary_samples &&
                          !is_text_file(arguments.inputs);
  std::vector<std::string> words =
      has_inputs ? arguments.inputs : std::vector<std::string>{"requests/"};
  const bool is_folder = !has_inputs || folder_of_requests(words);
  words.insert(words.begin(), arguments.out);
  for (std::string& word : words) {
    word = shell_quote(word.insert(0, word.starts_with('-') ? "./" : ""));
  }
  return fmt::format("shapelane run {} -o {}", fmt::join(words, " "),
                     is_folder ? "answers/" : "answer.npz");
}

tune::TuneOptions read_tune_options(const Arguments& arguments, const Plan& plan,
                                    const Model& model) {
  const TuneFlags& flags = arguments.tune;
  tune::TuneOptions tune_options{
      .given = plan,
      .samples = list_samples(model, plan, arguments.inputs),
      .run_command = run_command_for(arguments),
      .plan_file = path_from_utf8(arguments.out),
      .page_file = path_from_utf8(flags.page),
      .for_latency = flags.goal == "latency",
      .budget = flags.budget.empty() ? default_budget : parse_time("--budget", flags.budget, "s"),
      .max_buckets = flags.max_buckets,
      .headroom = flags.headroom / 100};
  if (tune_options.samples.are_made_up) {
    tune_options.sample_profiles = std::exchange(tune_options.given.options.profiles, {});
  }
  if (to_lower(to_utf8(tune_options.plan_file.extension())) != ".json") {
    fail(ErrorCode::bad_setup,
         fmt::format("the plan {} must end in .json", quote_path(tune_options.plan_file)),
         "the other commands recognise a plan by that ending");
  }
  if (flags.page.empty()) {
    tune_options.page_file = fs::path(tune_options.plan_file).replace_extension(".html");
  }
  require_writable(tune_options.plan_file);
  require_writable(tune_options.page_file);
  tune_options.files = guard_files(arguments, plan, model);
  tune_options.files.add_output(tune_options.plan_file);
  tune_options.files.add_output(tune_options.page_file);
  if (!flags.p99.empty()) {
    tune_options.max_p99 = parse_time("--p99", flags.p99);
  }
  if (!flags.memory.empty()) {
    tune_options.max_memory =
        prefix_errors("--memory", [&] { return ByteSize::parse(flags.memory); });
  }
  for (const std::string& log : flags.shape_logs) {
    tune_options.logged.add(ShapeCounts::load(path_from_utf8(log), model.inputs()));
  }
  return tune_options;
}

}  // namespace

int tune_command(const Arguments& arguments) {
  const bool is_child = !arguments.tune.trial.empty();
  if (is_child) {
    hide_messages();
  }
  const Plan plan = arguments.setup.to_plan();
  const Model model(plan.model);
  if (is_child) {
    tune::run_child_task(path_from_utf8(arguments.tune.trial),
                         list_samples(model, plan, arguments.inputs));
    return 0;
  }
  const tune::TuneOptions tune_options = read_tune_options(arguments, plan, model);
  os::catch_interrupts();
  std::optional<Progress> progress(std::in_place, "tuning");
  const auto child_arguments = [&](const fs::path& folder) {
    std::vector<std::string> words = arguments.words;
    words.insert(words.begin() + 1, "--trial=" + to_utf8(folder));
    return words;
  };
  const tune::TuneSummary summary = tune::tune(
      tune_options, {child_arguments, say, [&](double share) { progress->show(share); }});
  progress.reset();
  say(summary.has_plan
          ? fmt::format("wrote {} and {}", quote_path(tune_options.plan_file),
                        quote_path(tune_options.page_file))
          : fmt::format("error: no candidate is acceptable; {} gives the reason for each",
                        quote_path(tune_options.page_file)));
  os::write_stdout(arguments.json ? summary.json : summary.text);
  return summary.has_plan ? 0 : exit_failed;
}

}  // namespace shapelane::cli
