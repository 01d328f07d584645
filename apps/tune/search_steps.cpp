#include "tune/search_steps.hpp"

#include <algorithm>
#include <cmath>

#include <shapelane/detail/introspection.hpp>

#include "base/os.hpp"
#include "base/text.hpp"
#include "providers/cuda/attention.hpp"
#include "quantize/quantize.hpp"

namespace shapelane::tune {
namespace {

using introspection::has_any_operator;

/// Rounding to 8 bits does not meet a smaller tolerance, so trying would only use up the budget.
constexpr double least_tolerance_for_quantizing = 2e-2;

/// Returns a copy of `provider` after `edit` has changed its options. Raw options are kept.
Provider edited(const Provider& provider, const std::function<void(OptionMap&)>& edit) {
  OptionMap options = provider.options();
  edit(options);
  Provider changed(provider.name(), options);
  for (const auto& [raw_key, raw_value] : provider.raw_options()) {
    changed = changed.with_raw_option(raw_key, raw_value);
  }
  return changed;
}

Provider replacing(const Provider& provider, const std::string& key, const std::string& value) {
  return edited(provider, [&](OptionMap& options) { options[key] = value; });
}

bool sets(const Provider& provider, const std::string& key) {
  return provider.options().contains(key) || provider.raw_options().contains(key);
}

/// Collects the steps for one provider, and leaves out those that would override the user's
/// options.
struct StepList {
  template <class Value>
  void option(const char* key, Value value) {
    if (!sets(given, key)) {
      steps.push_back({[key, value](CandidateConfig& config) {
        config.provider = replacing(config.provider, key, fmt::to_string(value));
      }});
    }
  }

  /// Adds a step that tries `wanted`, unless an earlier rewrite has already been kept.
  void rewrite(const Rewrite& wanted) {
    steps.push_back({[wanted](CandidateConfig& config) {
      config.rewrite = config.rewrite == Rewrite() ? wanted : config.rewrite;
    }});
  }

  const Provider& given;
  std::vector<SearchStep> steps{};
};

}  // namespace

Provider with_option(const Provider& provider, const std::string& key, const std::string& value) {
  return sets(provider, key) ? provider : replacing(provider, key, value);
}

std::vector<SearchStep> kernel_steps(const TuneOptions& tune_options, const Model& model,
                                     const Planner& planner, const Provider& provider) {
  const std::string& name = provider.name();
  const bool is_original = tune_options.given.original.empty();
  const bool allows_fp16 =
      tune_options.given.options.tolerance && !tune_options.given.options.precision;
  // Only some providers have kernels for the fused operators, and CUDA fuses by itself at load.
  const bool may_fuse = is_original && !tune_options.given.options.pack &&
                        traits_of(provider).has_contrib_ops && traits_of(provider).on_host &&
                        has_any_operator(model, {"MatMul"}) &&
                        has_any_operator(model, {"Softmax", "Erf", "LayerNormalization"});
  StepList list{provider};
  if (allows_fp16 && name == "cuda") {
    // Only automatic batching gives ragged rows, and the best setup so far may have turned it off.
    list.steps.push_back({[&planner](CandidateConfig& config) {
      config = planner.default_config(config.provider);
      config.fp16 = true;
    }});
  }
  if (allows_fp16 &&
      (name == "cuda" || (name == "tensorrt" && !sets(provider, "trt_fp16_enable")))) {
    list.steps.push_back({[](CandidateConfig& config) { config.fp16 = true; }});
  }
  if (allows_fp16 && name == "tensorrt-rtx" && is_original) {
    list.rewrite({.to_fp16 = true});
  }
  if (tune_options.given.options.tolerance >= least_tolerance_for_quantizing && is_original &&
      quantize::can_quantize_for(name) && !tune_options.samples.are_made_up &&
      has_any_operator(model, {"Conv", "Gemm", "MatMul"}) && !introspection::is_quantized(model)) {
    list.rewrite({.quantized_for = name});
  }
  if (may_fuse) {
    list.rewrite({.fuse = true});
  }
  if (name == "cuda" && has_any_operator(model, {"Conv", "ConvTranspose"})) {
    list.option("prefer_nhwc", 1);
    list.option("fuse_conv_bias", 1);
  }
  if (name == "cuda" && has_any_operator(model, {"Softmax", "Attention", "MultiHeadAttention"})) {
    list.option("sdpa_kernel", cuda::attention_without_cudnn);
  }
  return list.steps;
}

std::vector<SearchStep> packing_steps(const Planner& planner) {
  std::vector<SearchStep> steps = {
      {[&planner](CandidateConfig& config) { config = planner.packed(config); }}};
  for (const double factor : {0.5, 2.0}) {
    steps.push_back({[&planner, factor](CandidateConfig& config) {
                       config = planner.with_scaled_rows(config, factor);
                     },
                     true});
  }
  return steps;
}

std::vector<SearchStep> scheduling_steps(const TuneOptions& tune_options, const Planner& planner,
                                         const Provider& provider) {
  const std::string& name = provider.name();
  const std::size_t cores = os::core_count();
  StepList list{provider};
  const auto scale_budget = [&](double factor) {
    if (!tune_options.given.options.batch_budget && !tune_options.for_latency) {
      list.steps.push_back({[&planner, factor](CandidateConfig& config) {
                              const auto budget = static_cast<double>(planner.budget_of(config));
                              config.budget = std::max(static_cast<std::int64_t>(budget * factor),
                                                       std::int64_t{1});
                            },
                            true});
    }
  };
  if (name == "cpu" && !tune_options.for_latency && cores > 1) {
    // A session that merges already has one worker for each core.
    list.steps.push_back({[cores](CandidateConfig& config) {
      config.provider = config.merge || config.pack > 0
                            ? config.provider
                            : with_option(config.provider, "workers", std::to_string(cores));
    }});
  }
  if (name == "openvino" && !tune_options.for_latency && cores > 1 &&
      traits_of(provider).shapes == ShapeHandling::any_shape) {
    list.option("num_streams", traits_of(provider).on_host ? cores : 2);
  }
  scale_budget(2);
  if (name == "cuda" && !tune_options.for_latency) {
    list.option("workers", 8);
    list.option("workers", 2);
  }
  scale_budget(0.5);
  if (traits_of(provider).on_host && cores > 1) {
    list.option(name == "cpu" ? "threads" : "num_of_threads", cores / 2);
  }
  if (name == "cpu" && cores > 1) {
    if (!tune_options.for_latency) {
      list.option("workers", cores / 2);
    }
    list.option("spinning", 0);
  }
  if (traits_of(provider).shapes == ShapeHandling::cuda_graphs ||
      traits_of(provider).shapes == ShapeHandling::static_shapes) {
    for (const double factor : {1.5, 0.5}) {
      list.steps.push_back({[&tune_options, factor](CandidateConfig& config) {
        config.bucket_count = std::min(static_cast<int>(std::ceil(config.bucket_count * factor)),
                                       tune_options.max_buckets.value_or(INT32_MAX));
      }});
    }
  }
  return list.steps;
}

}  // namespace shapelane::tune
