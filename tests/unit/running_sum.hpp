// Helpers for the test model `running_sum`, whose state counts and sums the ids of a stream's
// steps.
#pragma once

#include "helpers.hpp"

namespace shapelane::test {

/// The model fails on this id while it runs.
constexpr std::int64_t failing_id = 100;

inline Session open_running_sum(SessionOptions options) {
  options.state = {{"sum", "new_sum"}};
  return Session(model_file("running_sum"), options);
}

inline Tensors step_with(std::int64_t id) { return {{"id", integers({id})}}; }

/// The output `y` after `count` steps whose ids add up to `sum`.
inline std::vector<float> y_after(std::int64_t count, std::int64_t sum) {
  return {static_cast<float>(3 * sum), static_cast<float>(3 * count)};
}

/// Submits all the steps of many streams at once, and checks each answer. Every third stream has
/// two rows, and the last step of every other stream also asks for the state.
inline void expect_separate_sums(const Session& session, std::int64_t streams, std::int64_t steps) {
  const auto ids_of = [](std::int64_t number) {
    return number % 3 == 0 ? std::vector{number, number + 1} : std::vector{number};
  };
  std::vector<Stream> opened;
  std::vector<Pending> all;
  for (std::int64_t i = 0; i < streams * steps; ++i) {
    if (i < streams) {
      opened.push_back(session.open_stream());
    }
    RunOptions options{.stream = opened[static_cast<std::size_t>(i % streams)]};
    if (i / streams == steps - 1 && i % 2 == 0) {
      options.outputs = {"y", "new_sum"};
    }
    all.push_back(session.submit({{"id", integers(ids_of(i % streams))}}, options));
  }
  for (std::int64_t i = 0; i < streams * steps; ++i) {
    const std::int64_t count = i / streams + 1;
    std::vector<float> y;
    std::vector<float> state;
    for (const std::int64_t id : ids_of(i % streams)) {
      std::ranges::copy(y_after(count, count * id), std::back_inserter(y));
    }
    for (const float layer : {1.0F, 2.0F}) {
      std::ranges::transform(y, std::back_inserter(state), [&](float v) { return v / 3 * layer; });
    }
    const Tensors outputs = all[static_cast<std::size_t>(i)].get();
    ASSERT_EQ(values_of(outputs.at("y")), y);
    ASSERT_EQ(outputs.contains("new_sum"), count == steps && i % 2 == 0);
    if (outputs.contains("new_sum")) {
      ASSERT_EQ(values_of(outputs.at("new_sum")), state);
    }
  }
}

}  // namespace shapelane::test
