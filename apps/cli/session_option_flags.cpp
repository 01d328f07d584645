#include "cli/session_option_flags.hpp"

#include <charconv>
#include <set>

#include "base/text.hpp"
#include "options/session_options.hpp"

namespace shapelane::cli {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// Registers the flag of one session option. There is an overload of `operator()` for each type of
/// field, which says how the flag's value is parsed and how it combines with a plan's value.
class FlagAdder {
 public:
  FlagAdder(CLI::App& command, const SessionOption& option, std::vector<OptionOverride>& overrides)
      : command_(command), option_(option), overrides_(overrides) {}

  void operator()(bool SessionOptions::*field) const {
    const auto record = [&overrides = overrides_, field] {
      overrides.emplace_back(
          [field](SessionOptions& options, ErrorList& /*errors*/) { options.*field = true; });
    };
    command_.add_flag_callback(std::string(option_.flag), record, help())->group("Setup");
  }

  template <class Number>
  void operator()(std::optional<Number> SessionOptions::*field) const {
    add<std::optional<Number>>(field, [](const std::optional<Number>& number, auto& value) {
      value = number ? number : value;
    });
  }

  void operator()(std::optional<ByteSize> SessionOptions::*field) const {
    add<std::string>(field, [flag = option_.flag](const std::string& word, auto& value) {
      if (!word.empty()) {
        value = prefix_errors(flag, [&] { return ByteSize::parse(word); });
      }
    });
  }

  template <detail::Named Enum>
  void operator()(std::optional<Enum> SessionOptions::*field) const {
    add<std::string>(field, [flag = option_.flag](const std::string& word, auto& value) {
      value = prefix_errors(flag, [&] { return from_string<Enum>(word); });
    });
  }

  /// The values of a repeated flag are joined with commas.
  void operator()(std::string SessionOptions::*field) const {
    add<Words>(field, [](const Words& words, std::string& value) {
      value = fmt::to_string(fmt::join(words, ","));
    });
  }

  void operator()(std::vector<std::int64_t> SessionOptions::*field) const {
    add<std::string>(field, [&option = option_](const std::string& word, auto& value) {
      if (!read_sizes(word, value)) {
        fail(ErrorCode::bad_setup,
             fmt::format("{} takes {}, not {}", option.flag, option.value_name, quote(word)),
             option.help);
      }
    });
  }

  void operator()(Words SessionOptions::*field) const {
    add<Words>(field, [](const Words& words, Words& value) { value = words; });
  }

  void operator()(fs::path SessionOptions::*field) const {
    add<std::string>(field, [](const std::string& word, fs::path& value) {
      value = word.empty() ? value : path_from_utf8(word);
    });
  }

  /// The paths are added to the plan's paths.
  void operator()(std::vector<fs::path> SessionOptions::*field) const {
    add<Words>(field, [](const Words& words, std::vector<fs::path>& value) {
      std::ranges::transform(words, std::back_inserter(value), path_from_utf8);
    });
  }

  /// Each `KEY=VALUE` is added to the plan's entries.
  template <class T>
  void operator()(std::map<std::string, T> SessionOptions::*field) const {
    add<Words>(field, [&option = option_](const Words& words, std::map<std::string, T>& value) {
      ErrorList errors;
      for (const std::string& word : words) {
        const std::size_t equals = word.rfind('=');
        if (equals == std::string::npos ||
            !add_entry(word.substr(0, equals), word.substr(equals + 1), value)) {
          errors.add(
              fmt::format("{} takes {}, not {}", option.flag, option.value_name, quote(word)),
              option.help);
        }
      }
      errors.raise();
    });
  }

  /// Each `KEY=NAME` is added to the plan's entries, but a key may be given only once.
  void operator()(std::map<std::string, std::string> SessionOptions::*field) const {
    add<Words>(field, [&option = option_](const Words& words, auto& value) {
      ErrorList errors;
      std::set<std::string> keys;
      for (const std::string& word : words) {
        const std::size_t equals = word.rfind('=');
        if (equals == std::string::npos) {
          errors.add(
              fmt::format("{} takes {}, not {}", option.flag, option.value_name, quote(word)),
              option.help);
        } else if (const std::string key = word.substr(0, equals); !keys.insert(key).second) {
          errors.add(fmt::format("{} is given twice for {}", option.flag, quote(key)));
        } else {
          value[key] = word.substr(equals + 1);
        }
      }
      errors.raise();
    });
  }

  // `SetupFlags` reads the flags for providers and profiles.
  void operator()(std::vector<Provider> SessionOptions::* /*field*/) const {}
  void operator()(std::vector<Profile> SessionOptions::* /*field*/) const {}

 private:
  /// Adds a flag that CLI11 parses as a `Parsed`, and that `assign` stores in the field.
  template <class Parsed, class Field, class Assign>
  void add(Field field, Assign assign) const {
    const auto record = [&overrides = overrides_, field, assign](const Parsed& parsed) {
      overrides.emplace_back([=](SessionOptions& options, ErrorList& errors) {
        errors.attempt([&] { assign(parsed, options.*field); });
      });
    };
    command_.add_option_function<Parsed>(std::string(option_.flag), record, help())
        ->type_name(std::string(option_.value_name))
        ->allow_extra_args(false)  // A repeatable flag must not swallow an INPUT that follows it.
        ->group("Setup");
  }

  /// The row's help, with the option's other name if the flag does not already show that name.
  std::string help() const {
    std::string from_name = fmt::format("--{}", option_.name);
    std::ranges::replace(from_name, '_', '-');
    return from_name == option_.flag ? std::string(option_.help)
                                     : fmt::format("{} (plan key: {})", option_.help, option_.name);
  }

  // These three return false if `text` is malformed.

  static bool add_entry(const std::string& key, std::string_view text,
                        std::map<std::string, double>& entries) {
    text = trim(text);
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) {
      return false;
    }
    entries[key] = number;
    return true;
  }

  static bool add_entry(const std::string& key, std::string_view text,
                        std::map<std::string, std::vector<std::int64_t>>& entries) {
    return read_sizes(text, entries[std::string(trim(key))]);
  }

  static bool read_sizes(std::string_view text, std::vector<std::int64_t>& sizes) {
    std::vector<std::int64_t> numbers;
    for (const std::string_view part : split(text, ',')) {
      const std::optional<std::int64_t> number = parse_integer(trim(part));
      if (!number) {
        return false;
      }
      numbers.push_back(*number);
    }
    sizes = numbers;
    return true;
  }

  CLI::App& command_;
  const SessionOption& option_;
  std::vector<OptionOverride>& overrides_;
};

}  // namespace

void add_session_option_flags(CLI::App& command, std::vector<OptionOverride>& overrides) {
  for (const SessionOption& option : session_option_table) {
    if (!option.flag.empty()) {
      std::visit(FlagAdder(command, option, overrides), option.field);
    }
  }
}

}  // namespace shapelane::cli
