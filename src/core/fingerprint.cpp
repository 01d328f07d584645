#include "core/fingerprint.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/model.hpp"
#include "support/os.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

std::string hash(std::string_view bytes) {
  const XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", value.high64, value.low64);
}

}  // namespace

std::string fingerprint(const Model& model, std::string_view context) {
  const Model::Impl& source = model.impl();
  std::string parts = hash(source.bytes) + hash(context);
  for (const auto& [location, size] : source.graph.external_files) {
    parts +=
        hash(os::MappedFile(source.weights_folder / path_from_utf8(location), ErrorCode::bad_model)
                 .bytes());
  }
  return hash(parts);
}

}  // namespace shapelane
