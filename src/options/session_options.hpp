// The table of session options. Plan files, the command's flags and help, and Python's keywords
// are all derived from it. To add an option, add a documented field to `SessionOptions` in
// <shapelane/options.hpp>, add a row here, and use the field.
#pragma once

#include <array>
#include <string_view>
#include <variant>

#include <shapelane/options.hpp>

namespace shapelane {

/// One row of the table of session options: a field of `SessionOptions`, with its names in a plan
/// file, in Python and on the command line. The field's type decides how its values are parsed.
struct SessionOption {
  template <class... Types>
  using FieldOf = std::variant<Types SessionOptions::*...>;

  /// The types that an option may have. A new type needs conversions in src/session/plan.cpp,
  /// apps/cli/session_option_flags.cpp, bindings/c/option_text.hpp, tools/rust_options.py and
  /// python/generate_session_options.py. The build or a test fails until they exist.
  using Field =
      FieldOf<bool, std::optional<std::int64_t>, std::optional<double>, std::optional<ByteSize>,
              std::string, std::vector<std::string>, std::filesystem::path,
              std::vector<std::filesystem::path>, std::map<std::string, double>,
              std::map<std::string, std::vector<std::int64_t>>, std::vector<Profile>,
              std::vector<Provider>, std::optional<Pooling>, std::vector<std::int64_t>,
              std::optional<Precision>, std::map<std::string, std::string>>;

  /// The name of the field, which is also the plan's key and Python's keyword.
  const char* name;
  Field field;
  /// The command's flag. It is empty if the option has no flag, or has hand-written flags.
  std::string_view flag{};
  /// What `--help` calls the flag's value. A boolean option's flag takes no value.
  std::string_view value_name{};
  std::string_view help{};
  /// True if the option configures merging or padding, so that `no_batch` overrides it.
  bool needs_batching{};
};

/// Every field of `SessionOptions`, in the order in which plans and `--help` list them.
inline constexpr auto session_option_table = std::to_array<SessionOption>({
    // These two take several flags each, which apps/cli/setup_flags.cpp reads.
    {.name = "providers", .field = &SessionOptions::providers},
    {.name = "profiles", .field = &SessionOptions::profiles},

    {.name = "no_batch",
     .field = &SessionOptions::no_batch,
     .flag = "--no-batch",
     .help = "Never merge or pad requests, even where the graph proves that safe"},
    {.name = "no_auto_batch", .field = &SessionOptions::no_auto_batch},
    {.name = "batch",
     .field = &SessionOptions::batch,
     .flag = "--batch",
     .value_name = "DIM",
     .help = "Merge requests into batches along this dimension. If the graph does not prove that "
             "safe, a sample of the outputs is checked",
     .needs_batching = true},
    {.name = "batch_budget",
     .field = &SessionOptions::batch_budget,
     .flag = "--batch-budget",
     .value_name = "N",
     .help = "The maximum size of a batch, in elements of its largest input (for text, tokens)",
     .needs_batching = true},
    {.name = "queue_limit",
     .field = &SessionOptions::queue_limit,
     .flag = "--queue-limit",
     .value_name = "N",
     .help = "The maximum number of queued requests"},
    {.name = "trust_merging",
     .field = &SessionOptions::trust_merging,
     .flag = "--trust-merging",
     .help = "Merge along --batch without verifying that the outputs stay the same",
     .needs_batching = true},
    {.name = "pad",
     .field = &SessionOptions::pad,
     .flag = "--pad",
     .value_name = "DIM",
     .help = "Pad this dimension, so that requests of different sizes can share a batch. If the "
             "graph does not prove that safe, a sample of the outputs is checked; repeatable",
     .needs_batching = true},
    {.name = "buckets",
     .field = &SessionOptions::buckets,
     .flag = "--buckets",
     .value_name = "DIM=SIZES",
     .help = "Pad DIM up to the next of these sizes, as in length=32,64,128; repeatable",
     .needs_batching = true},
    {.name = "pad_values",
     .field = &SessionOptions::pad_values,
     .flag = "--pad-value",
     .value_name = "INPUT=NUMBER",
     .help = "Pad this input with NUMBER instead of 0; repeatable",
     .needs_batching = true},
    {.name = "trust_padding",
     .field = &SessionOptions::trust_padding,
     .flag = "--trust-padding",
     .help = "Pad the --pad dimensions without verifying that the outputs stay the same",
     .needs_batching = true},
    {.name = "pack",
     .field = &SessionOptions::pack,
     .flag = "--pack",
     .value_name = "N",
     .help = "Pack requests end to end into rows of N tokens, so that one shape serves them all",
     .needs_batching = true},
    {.name = "pack_buckets",
     .field = &SessionOptions::pack_buckets,
     .flag = "--pack-buckets",
     .value_name = "SIZES",
     .help = "Also prepare these shorter rows, as in 32,64, for when few requests are waiting",
     .needs_batching = true},
    {.name = "precision",
     .field = &SessionOptions::precision,
     .flag = "--precision",
     .value_name = "TYPE",
     .help = "fp16 computes in 16 bits where the device gains from it; inputs and outputs keep "
             "their types. fp32 asks for 32 bits"},
    {.name = "tolerance",
     .field = &SessionOptions::tolerance,
     .flag = "--tolerance",
     .value_name = "X",
     .help = "The largest relative error that sampled checks, compare and tune allow"},

    {.name = "pool",
     .field = &SessionOptions::pool,
     .flag = "--pool",
     .value_name = "MODE",
     .help = "Pool each row's tokens into one vector, the output 'embedding': mean, cls, last, "
             "max, or auto for what a sentence-transformers folder says"},
    {.name = "normalize",
     .field = &SessionOptions::normalize,
     .flag = "--normalize",
     .help = "Scale each vector of the output 'embedding' to a length of 1"},
    {.name = "state",
     .field = &SessionOptions::state,
     .flag = "--state",
     .value_name = "INPUT=OUTPUT",
     .help = "Within a stream, feed this output back as this input; repeatable"},
    {.name = "outputs",
     .field = &SessionOptions::outputs,
     .flag = "--output",
     .value_name = "NAME",
     .help = "Compute only the named output; repeatable"},
    {.name = "strict",
     .field = &SessionOptions::strict,
     .flag = "--strict",
     .help = "Fail instead of warning if compute nodes fall back to the CPU, or if merging or "
             "padding is unsafe"},
    {.name = "custom_op_libraries",
     .field = &SessionOptions::custom_op_libraries,
     .flag = "--custom-ops",
     .value_name = "LIBRARY",
     .help = "Load a library of custom operators; repeatable"},
    {.name = "trace_file",
     .field = &SessionOptions::trace_file,
     .flag = "--trace",
     .value_name = "FILE",
     .help = "Write ONNX Runtime's per-node timings to FILE, in Chrome's trace format"},
    {.name = "shape_log",
     .field = &SessionOptions::shape_log,
     .flag = "--shape-log",
     .value_name = "FILE",
     .help = "Count the shapes of requests in FILE, for tune --traffic"},

    {.name = "cache_folder",
     .field = &SessionOptions::cache_folder,
     .flag = "--cache",
     .value_name = "DIR",
     .help = "Cache compiled models in DIR instead of the user's cache folder"},
    {.name = "cache_limit",
     .field = &SessionOptions::cache_limit,
     .flag = "--cache-limit",
     .value_name = "SIZE",
     .help = "The maximum size of the cache; 10GiB by default"},
    {.name = "no_cache",
     .field = &SessionOptions::no_cache,
     .flag = "--no-cache",
     .help = "Neither read nor write the cache of compiled models"},
    {.name = "compiled_folder", .field = &SessionOptions::compiled_folder},
});

/// Resets the options from a plan that conflict with `overrides`, which are the user's flags or
/// Python keywords. Call this before applying the overrides, so that the user's choice wins.
inline void drop_conflicting_options(SessionOptions& from_plan, const SessionOptions& overrides) {
  if (overrides.no_batch) {
    for (const SessionOption& option : session_option_table) {
      if (option.needs_batching) {
        std::visit([&](auto field) { from_plan.*field = SessionOptions().*field; }, option.field);
      }
    }
  }
  if (!overrides.batch.empty() || !overrides.pad.empty() || overrides.pack) {
    from_plan.no_batch = false;
  }
  if (overrides.pack) {
    std::erase_if(from_plan.pack_buckets, [&](std::int64_t size) { return size > overrides.pack; });
  }
  if (overrides.pool || overrides.normalize) {
    from_plan.outputs.clear();
  }
  if (!overrides.cache_folder.empty()) {
    from_plan.no_cache = false;
  }
}

}  // namespace shapelane
