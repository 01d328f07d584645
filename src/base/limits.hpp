#pragma once

#include <cstdint>
#include <string_view>

#include <shapelane/error.hpp>
#include <shapelane/tensor.hpp>

/// The size limits on shapelane's inputs, which docs/limits.md lists. Check a limit before starting
/// any work that grows with the limited quantity.
namespace shapelane::limits {

constexpr std::uint64_t kib = 1024, mib = 1024 * kib, gib = 1024 * mib;

/// Protobuf's own limit. Larger models keep their weights in other files.
constexpr std::uint64_t onnx_file_bytes = 2 * gib;
constexpr std::uint64_t rank = 64;
constexpr std::uint64_t tensor_bytes = 8 * gib;
constexpr std::uint64_t npy_header_bytes = 64 * kib;
constexpr std::uint64_t npz_unpacked_bytes = 8 * gib;
constexpr std::uint64_t npz_arrays = 10'000;
constexpr std::uint64_t plan_bytes = mib;
constexpr std::uint64_t plan_nesting = 16;  ///< Levels of JSON, in a plan or a shape log.
constexpr std::uint64_t plan_values = 10'000;
constexpr std::uint64_t shape_log_bytes = 16 * mib;
constexpr std::uint64_t profiles = 256;
/// The buckets that `compile` builds for one provider, and the sizes that a user may list for one
/// dimension.
constexpr std::uint64_t compiled_buckets = 256;
constexpr std::uint64_t packed_tokens = 8192;    ///< In one static packed row.
constexpr std::uint64_t ragged_tokens = 131072;  ///< In one ragged row.
constexpr std::uint64_t pack_buckets = 8;

/// Throws `code` if `amount` is above `limit`, as in "it has 70 axes, but the limit is 64".
void require(ErrorCode code, std::string_view subject, std::uint64_t amount, std::string_view unit,
             std::uint64_t limit, std::string_view hint = {});

}  // namespace shapelane::limits
