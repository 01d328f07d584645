#pragma once

#include <memory>

#include "providers/backend.hpp"

namespace shapelane::openvino {

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings);

}  // namespace shapelane::openvino
