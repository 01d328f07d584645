#pragma once

#include <string>
#include <vector>

#include "providers/backend.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane::cuda {

/// The GPUs that the options `device_id` or `device_ids` name. Throws `unavailable` if one of them
/// does not exist.
std::vector<Gpu> chosen_gpus(const Settings& settings);

std::vector<int> indices_of(const std::vector<Gpu>& gpus);
/// Names the GPUs, for a report.
std::string describe_gpus(const std::vector<Gpu>& gpus);

}  // namespace shapelane::cuda
