#pragma once

#include <chrono>

#include "base/limits.hpp"

/// The server's limits, which docs/limits.md lists.
namespace shapelane::limits {

constexpr std::uint64_t connections = 10'000;
constexpr std::uint64_t header_bytes = 16 * kib;
constexpr std::uint64_t default_body_bytes = 64 * mib;
/// The limits on all partly received bodies together, and on all responses that are not yet sent.
/// A body of up to `small_body_bytes` is exempt from both.
constexpr std::uint64_t arriving_bytes = gib;
constexpr std::uint64_t unsent_bytes = 512 * mib;
constexpr std::uint64_t small_body_bytes = 64 * kib;
constexpr std::uint64_t json_values = 4 * mib;
/// The request object, its list of inputs and one input object, plus one level for each axis.
constexpr std::uint64_t json_nesting = 3 + rank;
/// For a tensor's name, a request's id and the token.
constexpr std::uint64_t name_bytes = 4 * kib;
/// For one request to `/v1/embeddings` or `/v1/rerank`.
constexpr std::uint64_t texts = 2048;
constexpr std::uint64_t text_bytes = 8 * mib;
/// The limit on all unanswered requests to those two routes, in which a request counts as its body
/// and `bytes_for_each_text`, for the tokens and the vector.
constexpr std::uint64_t unanswered_text_bytes = gib;
constexpr std::uint64_t bytes_for_each_text = 8 * kib;

/// For each model that has state.
constexpr std::uint64_t default_open_sequences = 4096;
constexpr std::chrono::seconds default_sequence_idle_time(60);

/// The timeout applies to a request's headers, and then again to each `step_bytes` of a body.
constexpr std::chrono::seconds default_client_timeout(10);
constexpr std::uint64_t step_bytes = 256 * kib;
/// Longer than the 60 s for which load balancers usually keep an idle connection.
constexpr std::chrono::seconds idle_time(75);

}  // namespace shapelane::limits
