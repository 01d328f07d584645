#include <future>

#include "running_sum.hpp"

namespace shapelane::test {
namespace {

std::vector<float> y_of(const Pending& step) { return values_of(step.get().at("y")); }

/// Holds a stream's turn until it is destroyed, by blocking in the callback of a step with id 0.
class HeldTurn {
 public:
  HeldTurn(const Session& session, const Stream& stream) {
    // A step that ends before it has its callback holds nothing, so this tries until one does.
    const std::thread::id self = std::this_thread::get_id();
    for (bool is_held = false; !is_held; ++steps) {
      const auto entered = std::make_shared<std::promise<bool>>();
      session.submit(step_with(0), {.stream = stream})
          .on_done([entered, self, released = released_](const Pending& /*ended*/) {
            entered->set_value(std::this_thread::get_id() != self);
            if (std::this_thread::get_id() != self) {
              released.wait();
            }
          });
      is_held = entered->get_future().get();
    }
  }

  std::int64_t steps{};

 private:
  std::promise<void> release_;  ///< Destroying the promise makes its future ready.
  std::shared_future<void> released_ = release_.get_future();
};

TEST(State, StepsOfDifferentStreamsAreMergedAndKeptApart) {
  const Session session = open_running_sum({.providers = {Cpu{}}, .outputs = {"y"}});
  expect_separate_sums(session, 64, 12);
  const Report report = session.report();
  EXPECT_EQ(report.merging, "proven");
  EXPECT_EQ(report.requests, 64 * 12);
  EXPECT_LT(report.executions, report.requests);
}

TEST(State, ACallerMayReplaceItButCannotChangeItThroughAnOutput) {
  const Session session = open_running_sum({.providers = {Cpu{}}});
  const Stream stream = session.open_stream();
  Tensors first = step_with(1);
  first["sum"] = floats({2, 1, 2}, {30, 0, 0, 0});
  Tensors outputs = session.run(first, {.outputs = {"new_sum"}, .stream = stream});
  EXPECT_THAT(values_of(outputs.at("new_sum")), ElementsAre(31, 1, 2, 2));
  outputs.at("new_sum").values<float>()[0] = -1;
  EXPECT_EQ(y_of(session.submit(step_with(2), {.stream = stream})), y_after(2, 13));
  EXPECT_EQ(y_of(session.submit(first, {.stream = stream})), y_after(1, 11));
  EXPECT_EQ(session.run(first).size(), 2) << "a request outside a stream is not changed";
}

TEST(State, AStepThatFailsOrIsCancelledLeavesItAsItWas) {
  const Session session = open_running_sum({.providers = {Cpu{}}, .queue_limit = 6});
  const RunOptions in_stream{.stream = session.open_stream()};
  std::optional<HeldTurn> held(std::in_place, session, *in_stream.stream);
  const std::int64_t before = held->steps;
  const Pending first = session.submit(step_with(5), in_stream);
  const Pending failing = session.submit(step_with(failing_id), in_stream);
  const Pending invalid = session.submit({}, in_stream);
  const Pending late = session.submit(
      step_with(9), {.deadline = std::chrono::steady_clock::now(), .stream = in_stream.stream});
  const Pending cancelled = session.submit(step_with(9), in_stream);
  const Pending last = session.submit(step_with(7), in_stream);
  EXPECT_EQ(session.report().queued, 6);
  expect_error(ErrorCode::busy, {"6 steps are already waiting"}, [&] {
    session.run(step_with(9), {.refuse_when_full = true, .stream = in_stream.stream});
  });
  EXPECT_TRUE(cancelled.cancel());
  held.reset();
  EXPECT_EQ(y_of(last), y_after(before + 2, 12));
  EXPECT_EQ(y_of(first), y_after(before + 1, 5));
  expect_error(ErrorCode::bad_input, {"the model failed"}, [&] { failing.get(); });
  expect_error(ErrorCode::bad_input, {"input 'id' is missing"}, [&] { invalid.get(); });
  expect_error(ErrorCode::timed_out, {}, [&] { late.get(); });
  expect_error(ErrorCode::cancelled, {}, [&] { cancelled.get(); });
}

TEST(State, ClosingWaitsForTheStepsThatHaveNotHadTheirTurn) {
  Session session = open_running_sum({.providers = {Cpu{}}});
  const RunOptions in_stream{.stream = session.open_stream()};
  const std::vector<Pending> steps = session.submit_all(std::vector(200, step_with(1)), in_stream);
  session.close();
  ASSERT_TRUE(steps.back().wait_for({}));
  EXPECT_EQ(y_of(steps.back()), y_after(200, 200));
  expect_error(ErrorCode::closed, {}, [&] { session.run(step_with(1), in_stream); });
}

TEST(State, AStreamServesOnlyItsOwnSession) {
  const Stream stream = open_running_sum({.providers = {Cpu{}}}).open_stream();
  const Session plain(model_file("running_sum"), {.providers = {Cpu{}}});
  expect_error(ErrorCode::bad_setup, {"has no state"}, [&] { plain.open_stream(); });
  expect_error(ErrorCode::bad_input, {"another session"},
               [&] { plain.run(step_with(1), {.stream = stream}); });
}

}  // namespace
}  // namespace shapelane::test
