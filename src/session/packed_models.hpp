#pragma once

#include "base/errors.hpp"
#include "cache/store.hpp"
#include "providers/backend.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// Checks `pack` and `pack_buckets`, and fills in the setup's `packed` and `packing`. A model that
/// cannot be packed gets a warning or, with `strict`, an error.
void check_packing(Setup& setup, ErrorList& errors);

/// The one ragged model that this usable provider should run packed rows on, or no model. If a
/// ragged model is wanted but cannot be made, a note says why.
std::vector<PackedModel> ragged_models_for(const Setup& setup, const Backend& backend,
                                           const Settings& settings);

/// The models of `pack`, for a provider that runs no ragged model. Throws `bad_setup` if only a
/// ragged row may be as long as `pack` asks.
const std::vector<PackedModel>& static_models_for(const Setup& setup);

/// Whether the model could be packed. If ragged rows are wanted, the finding is about those.
Finding find_packing(const Setup& setup);

/// Writes an outline and the layout of each packed model into a compiled folder, where
/// `check_packing` finds them if the ONNX file is absent.
void store_packed_models(const Setup& setup, const cache::Store& folder);

/// The setup with which a provider loads one of a session's packed models. The `RowRunner`
/// chooses that model's shapes, so it needs no profiles and no buckets.
struct RowSetup : Setup {
  RowSetup(const Setup& session, const PackedModel& rows);
};

/// A provider's settings without the options that give ranges for the original model's shapes.
Settings settings_for_rows(Settings settings);

}  // namespace shapelane
