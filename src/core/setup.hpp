#pragma once

#include <utility>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/options.hpp>

#include "core/bounds.hpp"
#include "core/dataflow.hpp"
#include "core/journal.hpp"
#include "core/model.hpp"

namespace shapelane {

/// What a session is made from, whichever provider runs it.
struct Setup {
  Setup(Model source, SessionOptions given)
      : model(std::move(source)), options(std::move(given)), dataflow(model.impl().graph) {}

  Model model;
  SessionOptions options;
  Dataflow dataflow;
  std::vector<Bounds> bounds;  ///< One for each profile.
  mutable Journal journal;
};

}  // namespace shapelane
