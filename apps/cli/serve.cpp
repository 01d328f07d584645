#include <algorithm>
#include <cstdlib>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/overwriting.hpp"
#include "console/console.hpp"
#include "model/model_folder.hpp"
#include "serve/http_server.hpp"
#include "serve/limits.hpp"
#include "serve/served_model.hpp"
#include "serve/service.hpp"

namespace shapelane::cli {
namespace {

/// Returns the bearer token, or an empty string if the user configured none. A configured token
/// that is empty is an error, because it must not leave the server open.
std::string read_token(const ServeFlags& flags) {
  const char* const variable = std::getenv("SHAPELANE_TOKEN");
  auto text = variable == nullptr ? std::nullopt : std::optional<std::string>(variable);
  std::string source = "SHAPELANE_TOKEN";
  if (flags.token_file) {
    text = os::MappedFile(path_from_utf8(*flags.token_file), ErrorCode::bad_setup).bytes();
    text->erase(0, text->starts_with("\xEF\xBB\xBF") ? 3 : 0);  // A byte-order mark.
    source = quote(*flags.token_file);
  }
  if (!text) {
    return {};
  }
  const std::string_view token = trim(*text);
  if (token.empty() || token.size() > limits::name_bytes ||
      !std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail(ErrorCode::bad_setup,
         fmt::format("{} must hold a token: one word of 1 to {} ASCII characters", source,
                     limits::name_bytes),
         flags.token_file ? "save that word alone, as UTF-8" : "");
  }
  return std::string(token);
}

std::uint64_t read_body_limit(const ServeFlags& flags) {
  if (!flags.max_body) {
    return limits::default_body_bytes;
  }
  const ByteSize size =
      prefix_errors("--max-body", [&] { return ByteSize::parse(*flags.max_body); });
  if (size.bytes == 0 || size.bytes > limits::tensor_bytes) {
    fail(ErrorCode::bad_setup, fmt::format("--max-body must be above 0, and at most {}",
                                           describe_bytes(limits::tensor_bytes)));
  }
  return size.bytes;
}

serve::SequenceLimits read_sequence_limits(const ServeFlags& flags) {
  return {
      .open =
          static_cast<std::size_t>(flags.max_sequences.value_or(limits::default_open_sequences)),
      .idle_time = flags.sequence_timeout ? std::chrono::duration<double>(*flags.sequence_timeout)
                                          : limits::default_sequence_idle_time};
}

/// A folder's whole name, or a file's name without its extension.
std::string default_name(const std::filesystem::path& model) {
  if (std::error_code ignored; !std::filesystem::is_directory(model, ignored)) {
    return to_utf8(model.stem());
  }
  // This resolves `.` and `..`, but keeps a trailing separator and the name of a link.
  const std::filesystem::path folder = std::filesystem::absolute(model).lexically_normal();
  return to_utf8((folder.has_filename() ? folder : folder.parent_path()).filename());
}

std::vector<std::string> model_names(const ServeFlags& flags) {
  std::vector<std::string> names = flags.names;
  if (names.empty()) {
    for (const std::string& model : flags.models) {
      names.push_back(default_name(path_from_utf8(model)));
    }
  }
  constexpr const char* hint = "give --name once for each MODEL, in their order";
  if (names.size() != flags.models.size()) {
    fail(ErrorCode::bad_setup,
         fmt::format("MODEL and --name come {} and {} times", flags.models.size(), names.size()),
         hint);
  }
  for (const std::string& name : names) {
    if (name.find_first_not_of('.') == std::string::npos || name.find('/') != std::string::npos ||
        Json::parse(dump(name)) != printable(name)) {
      fail(ErrorCode::bad_setup,
           fmt::format("the name {} cannot be one part of a URL's path", quote(name)), hint);
    }
    if (std::ranges::count(names, name) > 1) {
      fail(ErrorCode::bad_setup, fmt::format("two models are named {}", quote(name)), hint);
    }
  }
  return names;
}

std::vector<serve::CheckedModel> check_models(const Arguments& arguments) {
  const std::vector<std::string> names = model_names(arguments.serve);
  std::vector<serve::CheckedModel> checked_models;
  OverwriteGuard guard;
  guard.add_input(path_from_utf8(arguments.serve.token_file.value_or("")));
  for (std::size_t i = 0; i < names.size(); ++i) {
    SetupFlags setup = arguments.setup;
    setup.model = arguments.serve.models[i];
    const Plan plan = setup.to_plan();
    const Model model(plan.model);
    prefix_errors(quote(setup.model), [&] { inspect(model, plan.options); });
    add_setup_files(setup.model, plan, model, guard);
    // A plan and a compiled folder fix the graph that runs.
    const bool may_add_pooling =
        !is_plan_file(path_from_utf8(setup.model)) && plan.options.compiled_folder.empty();
    // This inspects the setup again, and the session will print the same warnings when it loads.
    hide_messages();
    checked_models.emplace_back(names[i], model, plan, may_add_pooling);
    show_messages(arguments.verbose);
  }
  return checked_models;
}

/// Says where the model runs, and whether it takes text.
void announce(const serve::ServedModel& model) {
  const std::string name = quote(model.signature.name);
  say(fmt::format("loaded {} on {}", name, model.session.report().provider));
  if (!model.text) {
    return;
  }
  const char* const route =
      model.text->task == serve::TextTask::embed ? "/v1/embeddings" : "/v1/rerank";
  say(model.text->tokenizers ? fmt::format("{} takes text at {}", name, route)
                             : fmt::format("note: {} takes no text at {}: {}", name, route,
                                           model.text->why_no_tokenizer));
}

}  // namespace

int serve_command(const Arguments& arguments) {
  const ServeFlags& flags = arguments.serve;
  const std::string token = read_token(flags);
  const std::uint64_t body_bytes = read_body_limit(flags);
  const std::vector<serve::CheckedModel> checked_models = check_models(arguments);
  serve::HttpServer server(
      {.host = flags.host,
       .port = flags.port,
       .body_bytes = body_bytes,
       .client_timeout = flags.client_timeout ? std::chrono::duration<double>(*flags.client_timeout)
                                              : limits::default_client_timeout});
  if (!server.is_loopback() && token.empty()) {
    say("warning: whoever can reach this port can use the models; --token-file limits that");
  }

  std::vector<serve::ServedModel> models;
  Json listed = Json::array();
  for (const serve::CheckedModel& checked : checked_models) {
    models.push_back(prefix_errors(quote(checked.name()), [&] { return checked.load(); }));
    announce(models.back());
    listed.push_back(
        {{"name", checked.name()}, {"provider", models.back().session.report().provider}});
  }
  serve::Service service(std::move(models), {token, server.is_loopback()}, body_bytes,
                         read_sequence_limits(flags));

  os::catch_interrupts();
  server.listen();
  say("listening at " + server.url());
  if (arguments.json) {
    os::write_stdout(dump({{"url", server.url()},
                           {"host", server.address()},
                           {"port", server.port()},
                           {"models", listed}}));
  }
  server.run(service, [] {
    const bool stop = os::interrupted();
    if (stop) {
      say("stopping, once the requests under way are answered");
    }
    return stop;
  });
  return 0;
}

}  // namespace shapelane::cli
