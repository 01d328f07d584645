#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/session_option_flags.hpp"
#include "cli/version.hpp"
#include "console/console.hpp"

namespace shapelane::cli {
namespace {

using Kind = SetupFlags::ProviderFlag::Kind;

/// Validates that a number is in a range. CLI11's own `Range` accepts NaN.
CLI::Validator number_in_range(double min, double max) {
  const auto check = [range = CLI::Range(min, max)](std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? text + " is not a number" : range(text);
  };
  return {check, ""};
}

/// Adds a repeatable flag. It takes one value each time, so that it never swallows a later INPUT.
void add_repeatable(CLI::App& command, const char* flag, const char* type,
                    std::vector<std::string>& values, const char* help) {
  command.add_option(flag, values, help)->type_name(type)->allow_extra_args(false)->group("Setup");
}

void add_setup_flags(CLI::App& command, SetupFlags& setup) {
  const auto add_in_order = [&](const char* flag, const char* type, Kind kind, const char* help) {
    const auto record = [&setup, kind](const std::string& value) {
      setup.providers.push_back({kind, value});
    };
    command.add_option_function<std::string>(flag, record, help)
        ->type_name(type)
        ->trigger_on_parse()
        ->group("Setup");
  };
  add_in_order("--provider", "NAME", Kind::provider,
               "The execution provider: auto (the default), cpu, cuda, tensorrt, tensorrt-rtx, "
               "openvino or qnn. Repeat the flag to list providers in order of preference");
  add_in_order("--option", "KEY=VALUE", Kind::option,
               "Set an option of the preceding --provider; repeatable");
  add_in_order("--raw-option", "KEY=VALUE", Kind::raw_option,
               "Like --option, but passed to ONNX Runtime without validation");
  add_repeatable(command, "--profile", "RANGES", setup.profiles,
                 "The min:opt:max or the fixed size of each dynamic dimension, as in "
                 "batch=1:8:64,length=128. Repeat the flag for more profiles");
  add_repeatable(command, "--min-shapes,--minShapes", "SHAPES", setup.shape_lists[0],
                 "A profile's smallest input shapes, in trtexec's syntax: ids:1x1,mask:1x1");
  add_repeatable(command, "--opt-shapes,--optShapes", "SHAPES", setup.shape_lists[1],
                 "A profile's input shapes to optimize for");
  add_repeatable(command, "--max-shapes,--maxShapes", "SHAPES", setup.shape_lists[2],
                 "A profile's largest input shapes. Repeat all three flags for more profiles");
  command
      .add_option("--shapes", setup.request_shapes,
                  "Input shapes, as in ids:1x8,mask:1x8. Without a profile, these are the only "
                  "shapes accepted. With a profile, they shape the request that bench generates")
      ->type_name("SHAPES")
      ->group("Setup");
  add_session_option_flags(command, setup.overrides);
}

void add_model(CLI::App& command, SetupFlags& setup) {
  command.add_option("MODEL", setup.model, "An .onnx file, a Hugging Face folder or a .json plan")
      ->required()
      ->type_name("");
  add_setup_flags(command, setup);
}

void add_generate_flags(CLI::App& command, GenerateFlags& flags) {
  const auto add = [&](const char* flag, auto& value, const char* type, const char* help) {
    return command.add_option(flag, value, help)->type_name(type);
  };
  const auto add_tokens = [&](const char* flag, std::optional<std::vector<std::int64_t>>& list,
                              const char* help) {
    const auto parse = [flag, &list](const std::string& text) {
      list.emplace();
      for (const std::string_view part : split(text, ',')) {
        if (const std::optional<std::int64_t> token = parse_integer(trim(part))) {
          list->push_back(*token);
        } else if (!trim(text).empty()) {
          throw CLI::ValidationError(flag, text + " is not a list of token ids");
        }
      }
    };
    command.add_option_function<std::string>(flag, parse, help)->type_name("IDS");
  };
  const auto positive = CLI::Range(std::int64_t{1}, INT64_MAX).description("");
  StreamOptions& stream = flags.stream;
  add("--max-tokens", stream.max_tokens, "N", "The most tokens to generate for each request")
      ->check(positive);
  add("--temperature", stream.temperature, "X", "Sample, with the logits divided by X")
      ->check(number_in_range(0.0, 1e6));
  add("--top-k", stream.top_k, "N", "Sample from the N most likely tokens")->check(positive);
  add("--top-p", stream.top_p, "X", "Sample from the most likely tokens that sum to X")
      ->check(number_in_range(0.0, 1.0));
  add("--seed", stream.seed, "N", "The seed for sampling; random by default");
  add_tokens("--stop-tokens", stream.stop_tokens,
             "End after any of these tokens, as in 2,198, and not after the folder's end token");
  add_tokens("--suppressed-tokens", stream.suppressed_tokens, "Never choose these tokens");
  add_tokens("--forced-tokens", stream.forced_tokens,
             "Start each answer with these tokens; -1 leaves a token to the model");
  add("--memory-budget", flags.memory_budget, "SIZE",
      "The memory for the KV caches of all running streams; 2GiB by default");
  add("--max-streams", flags.generator.max_streams, "N", "The most streams that run at once");
  add("--context-length", flags.generator.context_length, "N",
      "The most tokens in a stream, including its prompt");
}

void add_floor_flags(CLI::App& command, AccuracyFloors& floors, const char* cosine_help) {
  command.add_option("--min-cosine", floors.cosine, cosine_help)
      ->check(number_in_range(0.0, 1.0))
      ->type_name("X");
  command
      .add_option("--min-agreement", floors.label_agreement,
                  "The least share of labels that must be the original model's, such as 0.98")
      ->check(number_in_range(0.0, 1.0))
      ->type_name("X");
}

void add_tune_flags(CLI::App& command, TuneFlags& tune) {
  command.add_option("--goal", tune.goal, "What to optimize: throughput (the default) or latency")
      ->check(CLI::IsMember({"latency", "throughput"}).description(""))
      ->type_name("GOAL");
  command
      .add_option("--budget", tune.budget, "How long to search, such as 90s or 5m; 2m by default")
      ->type_name("TIME");
  command
      .add_option("--p99", tune.p99,
                  "The maximum 99th-percentile latency of the plan, such as 20ms")
      ->type_name("TIME");
  command
      .add_option("--memory", tune.memory,
                  "The maximum device memory that the plan may use, such as 2GiB")
      ->type_name("SIZE");
  command
      .add_option("--traffic", tune.shape_logs,
                  "A file from --shape-log, which says how often each shape occurs; repeatable")
      ->allow_extra_args(false)
      ->type_name("LOG");
  command
      .add_option("--max-buckets", tune.max_buckets,
                  "The maximum number of padding buckets in the plan")
      ->check(CLI::Range(1, 64).description(""))
      ->type_name("N");
  command
      .add_option("--headroom", tune.headroom,
                  "How far above the largest size seen to check, and to bound a device that needs "
                  "bounds; 25 by default")
      ->check(number_in_range(0.0, 10000.0))
      ->type_name("PERCENT");
  command.add_option("--page", tune.page, "Write the HTML report to FILE; next to PLAN by default")
      ->type_name("FILE");
  command.add_option("--trial", tune.trial)->group("");
  command.add_flag("--temporary-samples", tune.has_temporary_samples)->group("");
}

void add_serve_flags(CLI::App& command, ServeFlags& serve) {
  command
      .add_option(
          "MODEL", serve.models,
          ".onnx files, Hugging Face folders or .json plans. The setup flags apply to every model")
      ->required()
      ->type_name("");
  command
      .add_option("--name", serve.names,
                  "The model's name in URLs, given once for each MODEL; by default its file name "
                  "without the extension")
      ->allow_extra_args(false)
      ->type_name("NAME");
  command.add_option("--host", serve.host, "The IP address to listen on; 127.0.0.1 by default")
      ->type_name("ADDRESS");
  command
      .add_option("--port", serve.port,
                  "The TCP port to listen on; 8000 by default. 0 picks a free port")
      ->check(CLI::Range(0, 65535).description(""))
      ->type_name("N");
  command
      .add_option_function<std::string>(
          "--token-file", [&serve](const std::string& file) { serve.token_file = file; },
          "Require clients to send the bearer token that FILE holds. Without this flag, the "
          "variable SHAPELANE_TOKEN sets the token")
      ->type_name("FILE");
  command
      .add_option("--max-body", serve.max_body,
                  "The maximum size of a request body; 64MiB by default")
      ->type_name("SIZE");
  command
      .add_option("--client-timeout", serve.client_timeout,
                  "How long a client may take to send a request's headers, and each 256 KiB after "
                  "them; 10 by default")
      ->check(number_in_range(0.001, 3600.0))
      ->type_name("SECONDS");
  command
      .add_option("--max-sequences", serve.max_sequences,
                  "The most sequences that a model with --state keeps open; 4096 by default")
      ->check(number_in_range(1, 1e9))
      ->type_name("N");
  command
      .add_option("--sequence-timeout", serve.sequence_timeout,
                  "How long a sequence may be idle before its state is dropped; 60 by default")
      ->check(number_in_range(0.001, 1e9))
      ->type_name("SECONDS");
}

/// A help formatter that prints the examples verbatim. CLI11's own formatter would reflow them.
struct HelpWithExamples : CLI::Formatter {
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return std::string(trim(Formatter::make_help(app, name, mode))) + "\n\nEXAMPLES:\n" +
           app->get_footer();
  }
  std::string make_footer(const CLI::App* /*app*/) const override { return {}; }
};

void add_commands(CLI::App& app, Arguments& arguments, Command& chosen) {
  const auto add = [&](const char* name, Command run, const char* help, const char* examples) {
    CLI::App* const command = app.add_subcommand(name, help)->footer(examples);
    command->callback([&chosen, run] { chosen = run; });
    command->add_flag("--json", arguments.json,
                      "Print the result or the error as one JSON document on stdout");
    command->add_flag("-v,--verbose", arguments.verbose, "Also print ONNX Runtime's log messages");
    return command;
  };

  CLI::App& devices =
      *add("devices", devices_command,
           "List the execution providers and their devices, or why a provider is unusable",
           "  shapelane devices\n"
           "  shapelane devices --json\n");
  devices.add_option("--only", arguments.only_provider)->group("");

  CLI::App& inspect =
      *add("inspect", inspect_command,
           "Show a model's inputs, outputs and batching safety, and validate the setup flags. No "
           "device is needed",
           "  shapelane inspect model.onnx\n"
           "  shapelane inspect model.onnx --provider cuda --option prefer_nhwc=1 -o plan.json\n");
  add_model(inspect, arguments.setup);
  inspect
      .add_option("-o", arguments.out, "Save the model's path and the setup flags as a .json plan")
      ->type_name("PLAN");

  CLI::App& run =
      *add("run", run_command, "Run a model on one request, or on a folder of requests",
           "  shapelane run model.onnx request.npz -o answer.npz\n"
           "  shapelane run model.onnx ids=ids.npy mask=mask.npy -o answer.npz --provider cuda\n"
           "  shapelane run plan.json requests/ -o answers/ --report report.json\n");
  add_model(run, arguments.setup);
  run.add_option("INPUT", arguments.inputs,
                 "One request, as an .npz file keyed by input name, NAME=FILE.npy for each input, "
                 "a bare .npy file for a one-input model, or an ONNX test_data_set folder. Or many "
                 "requests, as a folder of .npz files")
      ->type_name("");
  run.add_option(
         "-o", arguments.out,
         "Where to write the outputs: an .npz file, or a folder if INPUT is a folder of requests")
      ->required()
      ->type_name("OUT");
  run.add_option("--report", arguments.report_file,
                 "Write the session's report (provider, node placement, batching) as JSON")
      ->type_name("FILE");

  CLI::App& generate =
      *add("generate", generate_command,
           "Generate tokens with a decoder or an encoder-decoder, batching the requests' steps",
           "  shapelane generate smollm2/ prompt.npz -o answer.npz --max-tokens 64\n"
           "  shapelane generate t5-small/ requests/ -o answers/ --report report.json\n"
           "  shapelane generate gpt2/ prompt.npz -o answer.npz --top-p 0.9 --seed 1\n");
  add_model(generate, arguments.setup);
  generate
      .add_option("INPUT", arguments.inputs,
                  "The requests, as for run. Each holds input_ids, or the encoder's inputs")
      ->required()
      ->type_name("");
  generate
      .add_option("-o", arguments.out,
                  "Where to write the new tokens: an .npz file, or a folder for many requests")
      ->required()
      ->type_name("OUT");
  generate.add_option("--report", arguments.report_file, "Write the generator's report as JSON")
      ->type_name("FILE");
  add_generate_flags(generate, arguments.generate);

  CLI::App& bench =
      *add("bench", bench_command,
           "Measure latency and throughput, and compare them with plain ONNX Runtime's",
           "  shapelane bench model.onnx request.npz --provider cuda\n"
           "  shapelane bench model.onnx --profile batch_size=1,sequence_length=32\n"
           "  shapelane bench plan.json requests/ --concurrency 1,16,256\n");
  add_model(bench, arguments.setup);
  bench
      .add_option("INPUT", arguments.inputs,
                  "The requests, as for run, or a .txt file with one text on each line. By "
                  "default, one request is generated at the first profile's opt")
      ->type_name("");
  bench
      .add_option(
          "--seconds", arguments.bench.seconds,
          "How long to time shapelane and plain ONNX Runtime each, at each load; 3 by default")
      ->check(number_in_range(0.001, 3600.0))
      ->type_name("N");
  bench
      .add_option(
          "--concurrency", arguments.bench.concurrency,
          "Keep N requests in flight. A list, such as 1,8,64, plots latency against throughput")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->type_name("N");
  bench
      .add_option(
          "--rate", arguments.bench.rates,
          "Send N requests/s, at random (Poisson) times. A list plots latency against throughput")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(number_in_range(0.01, 1e7))
      ->type_name("N");
  bench.add_option("--cold-start", arguments.bench.cold_start)->group("");

  CLI::App& compare = *add("compare", compare_command,
                           "Check a model's outputs against those of the CPU with default options",
                           "  shapelane compare model.onnx request.npz --provider qnn\n"
                           "  shapelane compare plan.json requests/ --tolerance 1e-3\n"
                           "  shapelane compare int8.onnx requests/ --original model.onnx "
                           "--min-cosine 0.99\n");
  add_model(compare, arguments.setup);
  compare
      .add_option("INPUT", arguments.inputs,
                  "The requests, as for run, or a .txt file with one text on each line")
      ->required()
      ->type_name("");
  compare
      .add_option("--original", arguments.original,
                  "The model that gives the reference outputs, such as the float model that MODEL "
                  "was quantized from")
      ->type_name("MODEL");
  add_floor_flags(compare, arguments.floors,
                  "Judge by each output's mean cosine, in place of the default tolerance");

  CLI::App& quantize =
      *add("quantize", quantize_command,
           "Quantize a float model for cpu (the default), openvino or qnn, and check its accuracy",
           "  shapelane quantize model.onnx requests/ -o int8.onnx\n"
           "  shapelane quantize model.onnx requests/ -o int8.onnx --min-agreement 0.98\n"
           "  python -m shapelane quantize minilm/ texts.txt -o npu/model.onnx --provider qnn\n");
  add_model(quantize, arguments.setup);
  quantize.add_option("INPUT", arguments.inputs, "Sample requests, as for tune")
      ->required()
      ->type_name("");
  quantize.add_option("-o", arguments.out, "The .onnx file to write")->required()->type_name("OUT");
  add_floor_flags(quantize, arguments.floors,
                  "The least mean cosine between each output and the float model's; 0.99 unless "
                  "--tolerance is given");

  CLI::App& compile =
      *add("compile", compile_command,
           "Compile a model ahead of time, into a folder that can be shipped",
           "  shapelane compile model.onnx --provider qnn --option soc_model=SM8650 -o built\n"
           "  shapelane compile plan.json requests/ -o built\n"
           "  shapelane run built/plan.json request.npz -o answer.npz\n");
  add_model(compile, arguments.setup);
  compile
      .add_option("INPUT", arguments.inputs,
                  "Sample requests, as for tune, used to verify merging and padding")
      ->type_name("");
  compile
      .add_option("-o", arguments.out,
                  "The output folder. It must be new, empty, or written by an earlier compile")
      ->required()
      ->type_name("DIR");

  CLI::App& tune =
      *add("tune", tune_command,
           "Search for the fastest options that preserve the outputs, and save them as a plan",
           "  shapelane tune model.onnx requests/ -o plan.json\n"
           "  shapelane tune model.onnx --profile batch=1,length=1:32:256 -o plan.json\n"
           "  shapelane tune model.onnx requests/ -o plan.json --tolerance 5e-3 --goal latency\n"
           "  shapelane tune model.onnx requests/ -o plan.json --traffic shapes.json --p99 20ms\n");
  add_model(tune, arguments.setup);
  tune.add_option("INPUT", arguments.inputs,
                  "Sample requests, as for run, or a .txt file with one text on each line; without "
                  "any, they are made up from --profile")
      ->type_name("");
  tune.add_option("-o", arguments.out, "The .json plan to write")->required()->type_name("PLAN");
  add_tune_flags(tune, arguments.tune);

  CLI::App& serve =
      *add("serve", serve_command,
           "Serve models over HTTP, with the Open Inference Protocol and, for text models, with "
           "/v1/embeddings and /v1/rerank",
           "  shapelane serve plan.json --name minilm\n"
           "  python -m shapelane serve all-MiniLM-L6-v2/\n"
           "  shapelane serve a.onnx b.onnx --provider cuda --batch batch_size --port 9000\n"
           "  shapelane serve plan.json --host 0.0.0.0 --token-file token.txt\n");
  add_serve_flags(serve, arguments.serve);
  add_setup_flags(serve, arguments.setup);

  CLI::App& cache = *add("cache", cache_command, "List or clear the cache of compiled models",
                         "  shapelane cache\n"
                         "  shapelane cache clear\n");
  cache.add_option("ACTION", arguments.cache_action, "list (the default) or clear")
      ->check(CLI::IsMember({"list", "clear"}).description(""))
      ->type_name("");
  cache.add_option("--cache", arguments.cache_folder, "Use DIR instead of the user's cache folder")
      ->type_name("DIR");
}

template <int status>
int exit_with(const Arguments& /*arguments*/) {
  return status;
}

}  // namespace

Command parse_command_line(Arguments& arguments) {
  CLI::App app("Runs ONNX models with variable input shapes, fast", "shapelane");
  app.formatter(std::make_shared<HelpWithExamples>());
  app.set_version_flag("--version", version_text);
  app.require_subcommand(0, 1);
  // On Windows, CLI11 would take a path that starts with / for a flag.
  app.allow_windows_style_options(false);
  app.footer(
      "  shapelane devices\n"
      "  shapelane run model.onnx request.npz -o answer.npz\n"
      "  shapelane bench model.onnx request.npz\n"
      "  shapelane run --help\n");
  Command chosen = nullptr;
  add_commands(app, arguments, chosen);
  try {
    app.parse(std::vector(arguments.words.rbegin(), arguments.words.rend()));
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    os::write_stdout(text.str());
    return exit_with<0>;
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    fail(ErrorCode::bad_setup, printable(error.what()),
         fmt::format("see `shapelane {}--help`",
                     commands.empty() ? "" : commands[0]->get_name() + " "));
  }
  if (chosen == nullptr) {
    say(trim(app.help()));
    return exit_with<exit_bad_usage>;
  }
  return chosen;
}

}  // namespace shapelane::cli
