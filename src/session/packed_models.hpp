#pragma once

#include "base/errors.hpp"
#include "cache/store.hpp"
#include "providers/backend.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// Checks `pack` and `pack_buckets`, and fills in the setup's `packed` and `packing`. A model that
/// cannot be packed gets a warning or, with `strict`, an error.
void check_packing(Setup& setup, ErrorList& errors);

/// True if a provider that has the fused operators should run the model on ragged rows.
bool wants_ragged_rows(const Setup& setup);

/// The models that this usable provider runs packed rows on: one ragged model, or else those of
/// `pack`, or none. If a ragged model is wanted but cannot be made, a note says why.
std::vector<PackedModel> packed_models_for(const Setup& setup, const Backend& backend,
                                           const Settings& settings);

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
