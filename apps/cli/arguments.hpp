#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/compare.hpp>
#include <shapelane/generator.hpp>

#include "cli/setup_flags.hpp"

namespace shapelane::cli {

/// The flags of `shapelane generate`.
struct GenerateFlags {
  StreamOptions stream;
  GeneratorOptions generator;
  std::optional<std::string> memory_budget;  ///< Such as `4GiB`.
};

/// The flags of `shapelane bench`.
struct BenchFlags {
  double seconds = 3;
  std::vector<int> concurrency;
  std::vector<double> rates;
  /// The hidden flag with which `bench` starts a child process to measure one cold start.
  std::string cold_start;
};

/// The flags of `shapelane tune`, before parsing. An empty string means that the flag is absent.
struct TuneFlags {
  std::string goal = "throughput";
  std::string budget;  ///< The time limit for the whole search, such as `90s`.
  std::string p99;     ///< The limit on the plan's p99 latency, such as `20ms`.
  std::string memory;  ///< The limit on the session's memory, such as `2GiB`.
  /// The values of `--traffic`: files that `--shape-log` wrote.
  std::vector<std::string> shape_logs;
  std::optional<int> max_buckets;
  double headroom = 25;  ///< `TuneOptions::headroom`, in percent.
  std::string page;      ///< The HTML report's path. If empty, the report goes next to the plan.
  /// The hidden flag with which `tune` starts a child process to run one task of any `TaskKind`.
  /// The value is the folder that holds the task's description. Empty in the parent.
  std::string trial;
  /// The hidden flag with which Python says that it will delete the samples.
  bool has_temporary_samples{};
};

/// The flags of `shapelane serve`, as given on the command line.
struct ServeFlags {
  /// The MODEL arguments, used instead of `SetupFlags::model`. The setup flags apply to each model.
  std::vector<std::string> models;
  /// Each model's name in URLs: one for each of `models`, or none to use the file names.
  std::vector<std::string> names;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;
  /// Holds the bearer token. If unset, `SHAPELANE_TOKEN` is used.
  std::optional<std::string> token_file;
  std::optional<std::string> max_body;   ///< The largest request body, such as `64MiB`.
  std::optional<double> client_timeout;  ///< In seconds.
  std::optional<std::int64_t> max_sequences;
  std::optional<double> sequence_timeout;  ///< In seconds.
};

/// The parsed command line. One struct serves all subcommands, so the fields for flags that the
/// chosen subcommand lacks keep their defaults.
struct Arguments {
  std::vector<std::string> words;  ///< The whole command line, without the program's name.
  SetupFlags setup;
  std::vector<std::string> inputs;  ///< The INPUT arguments.
  std::string out;                  ///< The value of `-o`.
  std::string report_file;          ///< The value of `--report`.
  /// The hidden flag with which `devices` starts a child process to probe one provider.
  std::string only_provider;
  std::string original;   ///< The value of `compare --original`.
  AccuracyFloors floors;  ///< The values of `--min-cosine` and `--min-agreement`.
  GenerateFlags generate;
  BenchFlags bench;
  TuneFlags tune;
  ServeFlags serve;
  std::string cache_action = "list";
  std::string cache_folder;  ///< The `--cache` of the `cache` command.
  bool json{};
  bool verbose{};
};

}  // namespace shapelane::cli
