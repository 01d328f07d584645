#pragma once

#include "exports.hpp"
#include "on_gpu.hpp"

namespace shapelane::test {

/// The only setup that ragged rows need.
inline SessionOptions in_float16(const Cuda& cuda = {}) {
  return {.providers = {cuda}, .precision = Precision::fp16};
}

inline Session on_cpu_alone(const Model& model) {
  return Session(model, {.providers = {Cpu{.threads = 1}}, .no_batch = true});
}

/// A request of `count` different texts, each of `length` tokens.
inline Tensors texts_of(const Model& model, std::int64_t count, std::int64_t length) {
  Tensors request = text_of(model, count * length);
  for (auto& [name, input] : request) {
    const std::span values = input.values<std::int64_t>();
    input = Tensor({count, length}, std::vector(values.begin(), values.end()));
  }
  // The tiny exports have 100 tokens.
  for (std::int64_t& id : request.at("input_ids").values<std::int64_t>()) {
    id %= 100;
  }
  return request;
}

/// Submits the requests in one step, and holds each answer to that of `reference`.
inline void expect_float32_answers(const Session& session, const Session& reference,
                                   const std::vector<Tensors>& requests) {
  const std::vector<Pending> answers = session.submit_all(requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    for (const auto& [name, expected] : reference.run(requests[i])) {
      EXPECT_LT(relative_error(answers[i].get().at(name), expected), 2e-2)
          << "output " << name << " of request " << i;
    }
  }
}

/// How many requests the session has answered in packed rows, or has tried to.
inline std::uint64_t requests_in_rows(const Session& session) {
  std::uint64_t count = 0;
  for (const Report::Lane& lane : session.report().lanes) {
    count += lane.shapes.starts_with("packed rows") ? lane.requests : 0;
  }
  return count;
}

}  // namespace shapelane::test
