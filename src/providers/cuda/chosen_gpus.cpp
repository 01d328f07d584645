#include "providers/cuda/chosen_gpus.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace shapelane::cuda {

std::vector<Gpu> chosen_gpus(const Settings& settings) {
  const char* const key = settings.options.contains("device_ids") ? "device_ids" : "device_id";
  const std::string list = text_option(settings.options, key).value_or("0");
  std::vector<Gpu> gpus;
  for (const std::string_view word : split(list, ',')) {
    const std::int64_t index = parse_integer(word).value();
    if (index >= gpu_count()) {
      fail(ErrorCode::unavailable,
           fmt::format("{} is {}, but the last GPU is number {}", key, list, gpu_count() - 1),
           "`shapelane devices` lists the GPUs");
    }
    gpus.emplace_back(static_cast<int>(index));
  }
  return gpus;
}

std::vector<int> indices_of(const std::vector<Gpu>& gpus) {
  std::vector<int> indices(gpus.size());
  std::ranges::transform(gpus, indices.begin(), &Gpu::index);
  return indices;
}

std::string describe_gpus(const std::vector<Gpu>& gpus) {
  std::vector<std::string> names;
  names.reserve(gpus.size());
  for (const Gpu& gpu : gpus) {
    names.push_back(describe_gpu(gpu.index()));
  }
  return fmt::to_string(fmt::join(names, " and "));
}

}  // namespace shapelane::cuda
