#include "session/plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/limits.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "options/session_options.hpp"
#include "providers/backend.hpp"

namespace shapelane {
namespace {

namespace fs = std::filesystem;

constexpr int plan_format = 1;

[[noreturn]] void refuse_plan(std::string_view what, std::string_view hint = {}) {
  fail(ErrorCode::bad_setup, what, hint);
}

Json parse(std::string_view text) {
  limits::require(ErrorCode::bad_setup, "the file", text.size(), "bytes", limits::plan_bytes);
  std::size_t values = 0;
  // The parser would silently keep the last of two equal keys, so track each open object's keys.
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (std::cmp_greater(depth, limits::plan_nesting)) {
      refuse_plan(
          fmt::format("the JSON is nested deeper than the limit of {}", limits::plan_nesting));
    }
    // Every JSON value ends with exactly one of these events.
    if ((event == Json::parse_event_t::value || event == Json::parse_event_t::object_end ||
         event == Json::parse_event_t::array_end) &&
        ++values > limits::plan_values) {
      refuse_plan(
          fmt::format("the JSON has more values than the limit of {}", limits::plan_values));
    }
    if (event == Json::parse_event_t::object_start) {
      open_objects.emplace_back();
    } else if (event == Json::parse_event_t::object_end) {
      open_objects.pop_back();
    } else if (event == Json::parse_event_t::key &&
               !open_objects.back().insert(value.get<std::string>()).second) {
      refuse_plan(fmt::format("the key {} is given twice", quote(value.get<std::string>())));
    }
    return true;
  };
  try {
    return Json::parse(text, watch, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    refuse_plan(printable(what.substr(what.find("] ") + 2)), "a plan is JSON, saved as UTF-8");
  }
}

/// Returns `json` if it has the same JSON type as `example`. Otherwise throws, calling it `what`.
const Json& expect(const Json& json, const Json& example, std::string_view what) {
  if (std::string_view(json.type_name()) != example.type_name()) {
    refuse_plan(
        fmt::format("{} must be of type {}, not {}", what, example.type_name(), json.type_name()));
  }
  return json;
}

/// Returns `defaults` updated with the keys of `given`. `defaults` also defines which keys are
/// allowed and, unless a default is null, their types.
Json with_defaults(const Json& given, Json defaults, std::string_view what) {
  for (const auto& item : expect(given, Json::object(), what).items()) {
    if (!defaults.contains(item.key())) {
      std::vector<std::string> keys;
      for (const auto& known : defaults.items()) {
        keys.push_back(known.key());
      }
      refuse_plan(fmt::format("{} has no key {}", what, quote(item.key())),
                  suggest(item.key(), keys));
    }
    Json& value = defaults[item.key()];
    value = value.is_null() ? item.value() : expect(item.value(), value, quote(item.key()));
  }
  return defaults;
}

std::int64_t whole_number(const Json& json, std::string_view what) {
  // Some JSON writers turn every 2 into 2.0.
  const auto number = parse_integer(fmt::to_string(expect(json, 0, what).get<double>()));
  if (!number) {
    refuse_plan(fmt::format("{} must be a whole number, not {}", what, json.dump()));
  }
  return *number;
}

/// The text of a string, number or boolean that is the value of the option `key`.
std::string scalar_text(const Json& value, std::string_view key) {
  std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (value.is_number_float()) {
    // Some JSON writers turn every 2 into 2.0.
    text = fmt::to_string(value.get<double>());
  }
  if (value.is_null() || value.is_structured() || text.find('\0') != std::string::npos) {
    refuse_plan(fmt::format("option {} must be text, a number or a boolean", quote(key)));
  }
  return text;
}

OptionMap read_option_map(const Json& object) {
  OptionMap options;
  for (const auto& item : object.items()) {
    options[item.key()] = scalar_text(item.value(), item.key());
  }
  return options;
}

/// Returns a provider's options, with `convert` applied to each value that is a path.
OptionMap convert_paths(const std::string& provider, OptionMap options,
                        const std::function<std::string(const fs::path&)>& convert) {
  for (const Option& option : provider == "auto" ? OptionTable() : find_backend(provider).options) {
    if (const auto path = options.find(option.name);
        option.values.is_path && path != options.end() && !path->second.empty()) {
      path->second = convert(path_from_utf8(path->second));
    }
  }
  return options;
}

/// Converts JSON to each type that a plan's field can have.
class PlanReader {
 public:
  /// Relative paths are resolved against `folder`.
  explicit PlanReader(fs::path folder) : folder_(std::move(folder)) {}

  template <class T>
  void read_key(const Json& plan, const char* key, T& value) {
    key_ = key;
    read(plan[key], quote(key), value);
  }

 private:
  // In each overload, `what` names `json` for error messages.

  static void read(const Json& json, std::string_view what, bool& value) {
    value = expect(json, false, what).get<bool>();
  }

  static void read(const Json& json, std::string_view what, std::int64_t& value) {
    value = whole_number(json, what);
  }

  static void read(const Json& json, std::string_view what, double& value) {
    value = expect(json, 0, what).get<double>();
  }

  static void read(const Json& json, std::string_view what, std::string& value) {
    value = expect(json, "", what).get<std::string>();
  }

  static void read(const Json& json, std::string_view what, Profile& value) {
    value = Profile::parse(expect(json, "", what).get<std::string>());
  }

  template <detail::Named Enum>
  static void read(const Json& json, std::string_view what, Enum& value) {
    const auto name = expect(json, "", what).get<std::string>();
    value = prefix_errors(what, [&] { return from_string<Enum>(name); });
  }

  void read(const Json& json, std::string_view what, ByteSize& value) const {
    const std::string text = scalar_text(json, key_);
    value = prefix_errors(what, [&] { return ByteSize::parse(text); });
  }

  void read(const Json& json, std::string_view what, fs::path& value) const {
    const auto text = expect(json, "", what).get<std::string>();
    value = text.empty() ? fs::path() : folder_ / path_from_utf8(text);
  }

  void read(const Json& json, std::string_view /*what*/, std::vector<Provider>& values) const {
    for (const Json& entry : json) {
      values.push_back(read_provider(entry));
    }
  }

  template <class T>
  void read(const Json& json, std::string_view what, std::optional<T>& value) const {
    if (!json.is_null()) {
      read(json, what, value.emplace());
    }
  }

  template <class T>
  void read(const Json& json, std::string_view what, std::vector<T>& values) const {
    for (const Json& entry : expect(json, Json::array(), what)) {
      read(entry, fmt::format("each of {}", what), values.emplace_back());
    }
  }

  template <class T>
  void read(const Json& json, std::string_view what, std::map<std::string, T>& values) const {
    for (const auto& item : expect(json, Json::object(), what).items()) {
      read(item.value(), fmt::format("{} for {}", what, quote(item.key())), values[item.key()]);
    }
  }

  Provider read_provider(const Json& given) const {
    const Json entry = with_defaults(
        given.is_string() ? Json{{"name", given}} : given,
        {{"name", ""}, {"options", Json::object()}, {"raw_options", Json::object()}}, "a provider");
    const auto name = entry["name"].get<std::string>();
    const auto resolve = [&](const fs::path& path) { return to_utf8(folder_ / path); };
    Provider provider(name, convert_paths(name, read_option_map(entry["options"]), resolve));
    for (const auto& [key, value] : read_option_map(entry["raw_options"])) {
      provider = provider.with_raw_option(key, value);
    }
    return provider;
  }

  fs::path folder_;
  std::string_view key_;
};

/// Converts each type that a plan's field can have to JSON.
class PlanWriter {
 public:
  /// Paths are written relative to `folder`.
  explicit PlanWriter(fs::path folder) : folder_(std::move(folder)) {}

  /// Writes the types that the JSON library converts by itself.
  template <class T>
  Json write(const T& value) const {
    return value;
  }

  static Json write(ByteSize size) { return size.bytes; }

  template <detail::Named Enum>
  Json write(const Enum& value) const {
    return to_string(value);
  }

  static Json write(const Profile& profile) { return profile.to_string(); }

  Json write(const fs::path& path) const { return relative_path(path); }

  Json write(const Provider& provider) const {
    if (provider.name() != "auto") {
      for (const Option& option : find_backend(provider.name()).options) {
        if (option.values.is_pointer && provider.options().contains(option.name)) {
          refuse_plan(
              fmt::format("a plan cannot hold the pointer in option {}", quote(option.name)),
              "save the plan without that option, and set it after loading the plan");
        }
      }
    }
    const auto relative = [&](const fs::path& path) { return relative_path(path); };
    return {{"name", provider.name()},
            {"options", convert_paths(provider.name(), provider.options(), relative)},
            {"raw_options", provider.raw_options()}};
  }

  template <class T>
  Json write(const std::optional<T>& value) const {
    return value ? write(*value) : Json();
  }

  template <class T>
  Json write(const std::vector<T>& values) const {
    Json list = Json::array();
    for (const T& value : values) {
      list.push_back(write(value));
    }
    return list;
  }

 private:
  std::string relative_path(const fs::path& path) const {
    if (path.empty()) {
      return {};
    }
    // Only the folder's symbolic links are resolved. In a download cache, the file itself is a
    // link to a blob that is named by its hash.
    const fs::path relative = fs::proximate(fs::absolute(path).parent_path(), folder_);
    const auto text = (relative / path.filename()).lexically_normal().generic_u8string();
    return {text.begin(), text.end()};
  }

  fs::path folder_;
};

Plan read_plan(const Json& given, const fs::path& folder) {
  if (!expect(given, Json::object(), "a plan").contains("version")) {
    refuse_plan("the file has no 'version'", fmt::format("add \"version\": {}", plan_format));
  }
  if (expect(given["version"], plan_format, "'version'") != plan_format) {
    refuse_plan(fmt::format("the file has version {}, but this release reads version {}",
                            given["version"].dump(), plan_format),
                "use the release that wrote the plan, or a later release");
  }
  // In a plan from a release without the key `no_auto_batch`, an empty `batch` or `pad` means off.
  const Plan defaults{.options = {.no_auto_batch = true}};
  const Json json = with_defaults(given, plan_to_json(defaults, folder), "a plan");
  Plan plan;
  PlanReader reader(folder);
  reader.read_key(json, "model", plan.model);
  if (plan.model.empty()) {
    refuse_plan("the file names no 'model'", "add \"model\" with the path of an ONNX file");
  }
  reader.read_key(json, "original", plan.original);
  reader.read_key(json, "notes", plan.notes);
  for (const SessionOption& option : session_option_table) {
    std::visit([&](auto field) { reader.read_key(json, option.name, plan.options.*field); },
               option.field);
  }
  return plan;
}

/// Returns the model to use if the plan's ONNX file is missing. That is the outline in the plan's
/// compiled folder, which is a copy of the graph without weights.
fs::path outline_for(const Plan& plan) {
  const std::optional<cache::Store> compiled = cache::compiled_store(plan.options);
  if (!compiled) {
    return plan.model;
  }
  const std::optional<cache::Entry> outline = compiled->find(cache::outline_key);
  if (!outline) {
    fail(ErrorCode::bad_model,
         fmt::format("{} is missing or damaged, and so is {}", quote_path(compiled->folder()),
                     quote_path(plan.model)),
         "copy the whole compiled folder again");
  }
  return outline->folder / cache::outline_file;
}

}  // namespace

Plan parse_plan(std::string_view text, const fs::path& folder) {
  return read_plan(parse(text), folder);
}

Json plan_to_json(const Plan& plan, const fs::path& folder) {
  const PlanWriter writer(folder);
  Json json = {{"version", plan_format},
               {"notes", plan.notes},
               {"model", writer.write(plan.model)},
               {"original", writer.write(plan.original)}};
  for (const SessionOption& option : session_option_table) {
    json[option.name] =
        std::visit([&](auto field) { return writer.write(plan.options.*field); }, option.field);
  }
  return json;
}

Plan Plan::load(const fs::path& file) {
  const os::MappedFile mapped(file, ErrorCode::bad_setup);
  return prefix_errors("plan " + quote_path(file), [&] {
    Plan plan = parse_plan(mapped.bytes(), fs::absolute(file).parent_path());
    if (std::error_code absent; !fs::exists(plan.model, absent)) {
      plan.model = outline_for(plan);
    }
    return plan;
  });
}

Plan load_with_overrides(const fs::path& file, const SessionOptions& overrides) {
  Plan plan = Plan::load(file);
  drop_conflicting_options(plan.options, overrides);
  const auto apply = [&](auto field) {
    if constexpr (const auto& value = overrides.*field; requires { value.empty(); }) {
      plan.options.*field = value.empty() ? plan.options.*field : value;
    } else {
      plan.options.*field = value ? value : plan.options.*field;
    }
  };
  for (const SessionOption& option : session_option_table) {
    std::visit(apply, option.field);
  }
  return plan;
}

void Plan::save(const fs::path& file) const {
  if (model.empty()) {
    refuse_plan("a plan needs the path of its model");
  }
  require_writable(file);
  write_atomically(file, dump(plan_to_json(*this, fs::absolute(file).parent_path())));
}

}  // namespace shapelane
