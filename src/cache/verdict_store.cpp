#include "cache/verdict_store.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "model/fingerprint.hpp"

namespace shapelane {

VerdictStore::VerdictStore(const cache::ModelCache& cache, std::set<std::string> padded,
                           Report report)
    : cache_(cache), padded_(std::move(padded)), report_(std::move(report)) {}

std::string VerdictStore::load() const {
  try {
    if (cache_.options().compiled_folder.empty() && !cache::cache_store(cache_.options())) {
      return {};
    }
    prepare();
    const std::optional<cache::Store> store = cache::cache_store(cache_.options());
    const std::optional<cache::Entry> entry = store ? store->find(key_) : std::nullopt;
    return entry ? entry->text : compiled_text_;
  } catch (const std::exception&) {
    return {};
  }
}

void VerdictStore::save(std::string_view text) const noexcept {
  try {
    const std::optional<cache::Store> store = cache::cache_store(cache_.options());
    if (store && !text.empty() && text != load()) {
      prepare();
      const TemporaryFolder staging = store->make_staging_folder();
      store->remove(key_);
      store->commit(staging, key_, to_utf8(cache_.model().file()), std::string(text));
    }
  } catch (const std::exception&) {
    // The only cost is that the next session verifies again.
  }
}

std::string VerdictStore::latest_in(const cache::Store& store) const {
  const cache::Key key = portable_key();
  for (const cache::Entry& entry : store.list()) {
    if (std::ranges::includes(entry.key, key)) {
      return entry.text;
    }
  }
  return {};
}

void VerdictStore::write_to(const cache::Store& compiled, const std::string& text) const {
  compiled.commit(compiled.make_staging_folder(), portable_key(), to_utf8(cache_.model().file()),
                  text);
}

/// What the verdicts depend on, apart from the provider and the device. A compiled folder uses only
/// this key, because it may be made on a machine that lacks the device.
cache::Key VerdictStore::portable_key() const {
  const SessionOptions& options = cache_.options();
  cache::Key key = cache_.key_for("verdicts");
  key["batch"] = options.batch;
  key["pad"] = fmt::to_string(fmt::join(padded_, "\n"));
  std::string& values = key["pad values"];
  for (const auto& [input, value] : options.pad_values) {
    values += fmt::format("{}={}\n", input, value);
  }
  key["tolerance"] = options.tolerance ? fmt::to_string(*options.tolerance) : "";
  key["trust"] =
      fmt::format("merging {}, padding {}", options.trust_merging, options.trust_padding);
  std::string& profiles = key["profiles"];
  for (const Profile& profile : options.profiles) {
    profiles += profile.to_string() + "\n";
  }
  return key;
}

void VerdictStore::prepare() const {
  std::call_once(prepared_, [&] {
    key_ = portable_key();
    if (const std::optional<cache::Store> compiled = cache::compiled_store(cache_.options())) {
      compiled_text_ = cache_.find(*compiled, key_).value_or(cache::Entry{}).text;
      // Cached verdicts build on the compiled folder's, so they must not outlive a change to it.
      key_["grown from"] = digest(compiled_text_);
    }
    key_["provider"] = report_.provider;
    key_["runtime"] = report_.runtime;
    key_["device"] = report_.device;
    if (cache_.options().precision == Precision::fp16) {
      key_["precision"] = "fp16";
    }
    cache::add_options(key_, report_.options, report_.raw_options);
  });
}

}  // namespace shapelane
