// Tests of the CUDA provider that need to inject a fault, or to see what the GPU was asked to do.
// The tests that also run on a real GPU are in unit/cuda_test.cpp.

#include <future>
#include <thread>

#include <shapelane/detail/introspection.hpp>

#include "fake_cuda.hpp"
#include "unit/on_gpu.hpp"
#include "unit/running_sum.hpp"

namespace shapelane::test {
namespace {

using fake_cuda::activity;
using fake_cuda::behavior;
using fake_cuda::SessionRecord;
using Kernels = fake_cuda::Behavior::Kernels;
using testing::AllOf;
using testing::Each;
using testing::Field;
using testing::Pair;

using Capture = OnGpu;
using Eviction = OnGpu;
using Staging = OnGpu;
using OutOfMemory = OnGpu;
using Workers = OnGpu;
using Health = OnGpu;

auto lane_for(const std::string& shapes, std::uint64_t executions) {
  return AllOf(Field(&Report::Lane::shapes, shapes), Field(&Report::Lane::executions, executions));
}

std::uint64_t plain_executions(const Session& session) {
  return session.report().lanes.front().executions;
}

/// Leaves only this much device memory free.
void leave_free(std::size_t bytes) { behavior().device_memory = activity().device_bytes + bytes; }

/// An input for the model `negate`, with `value` in its first and last elements.
Tensor row(std::int64_t length, float value) {
  Tensor tensor(DataType::float32, {1, length});
  tensor.values<float>().front() = tensor.values<float>().back() = value;
  return tensor;
}

void expect_row(const Tensor& tensor, float value) {
  EXPECT_EQ(tensor.values<float>().front(), value);
  EXPECT_EQ(tensor.values<float>().back(), value);
}

/// Sends requests from four threads until `done` returns true, or for at most 30 seconds.
void load_until(const Session& session, const std::function<bool()>& done) {
  behavior().latency = std::chrono::milliseconds(1);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      while (!done() && std::chrono::steady_clock::now() < deadline) {
        repeat(session, {2, 6}, 4);
      }
    });
  }
}

bool every_session_has_a_lane(std::size_t count) {
  const std::vector<SessionRecord> sessions = activity().sessions;
  return sessions.size() == count && std::ranges::count(sessions, 0, &SessionRecord::captures) == 0;
}

TEST_F(Staging, AStreamHoldsDeviceMemoryThatAFailedStepLeavesAlone) {
  const Session session = open_running_sum({.providers = {Cuda{.cuda_graph = false}}});
  // Freeing is queued on a stream, so it takes effect only once the device is synchronized.
  const auto device_bytes = [] {
    introspection::synchronize_gpu(0);
    return activity().device_bytes;
  };
  session.run(step_with(1), {.stream = session.open_stream()});
  const std::size_t idle = device_bytes();
  {
    const RunOptions in_stream{.stream = session.open_stream()};
    session.run(step_with(1), in_stream);
    EXPECT_THROW(session.run(step_with(failing_id), in_stream), Error);
    EXPECT_EQ(values_of(session.run(step_with(2), in_stream).at("y")), y_after(2, 3));
    EXPECT_EQ(device_bytes(), idle + 4 * sizeof(float));
  }
  EXPECT_EQ(device_bytes(), idle);
}

TEST_F(Workers, StateIsOnTheHostIfAStepMayRunOnEitherGpu) {
  const Session session = open_running_sum({.providers = {Cuda{.device_ids = {0, 1}}}});
  expect_separate_sums(session, 16, 3);
  EXPECT_THAT(session.report().notes, Contains(HasSubstr("keep their state in host memory")));
}

TEST_F(Capture, PackedRowsOfEveryLengthShareOneGraph) {
  const Session session(model_file("negate"), {.providers = {Cuda{}}, .pack = 16});
  for (std::int64_t length = 1; length <= 16; ++length) {
    const auto value = static_cast<float>(length);
    expect_row(session.run({{"x", row(length, value)}}).at("y"), -value);
  }
  EXPECT_EQ(activity().graphs, 1);
  expect_row(session.run({{"x", row(17, 3)}}).at("y"), -3);
}

TEST_F(Capture, TheThirdRequestIsCapturedAndLaterOnesAreOnlyLaunched) {
  const Session session = open("softmax");
  repeat(session, {2, 6}, 2);
  EXPECT_EQ(activity().graphs, 0);
  repeat(session, {2, 6}, 1);
  const fake_cuda::Activity before = activity();
  repeat(session, {2, 6}, 10);
  EXPECT_EQ(activity().launches - before.launches, 10);
  EXPECT_EQ(activity().sessions[0].plain_runs, before.sessions[0].plain_runs);
  EXPECT_EQ(activity().sessions[0].captures, 1);
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 6]", 11)));
  EXPECT_EQ(plain_executions(session), 2);
  EXPECT_EQ(session.report().executions, 13);
  EXPECT_EQ(session.report().warm_up_runs, 4);
}

TEST_F(Capture, ALargerRequestMakesLanesRecordAgainInsteadOfUsingFreedMemory) {
  // Nothing is known about a custom operator's buffers.
  behavior().grows_buffers = true;
  const Session session(model_file("softmax"),
                        {.providers = {Cuda{}},
                         .custom_op_libraries = {build_folder() / "lib" / CUSTOM_OP_FILE},
                         .no_batch = true});
  repeat(session, {2, 6}, 4);
  repeat(session, {2, 5}, 1);
  EXPECT_EQ(activity().graphs, 1);
  repeat(session, {2, 7}, 1);
  EXPECT_EQ(activity().graphs, 0);
  repeat(session, {2, 6}, 4);
  EXPECT_EQ(activity().sessions[0].captures, 2);
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 6]", 6)));
}

TEST_F(Capture, AGraphThatWouldReplayWronglyIsRefusedWithTheReason) {
  for (const auto& [kernels, reason] : {std::pair{Kernels::bake_in_inputs, "other values for 'y'"},
                                        {Kernels::copy_from_host, "copies from host memory"},
                                        {Kernels::copy_to_host, "reads values back"}}) {
    behavior().kernels = kernels;
    const Session session = open("softmax");
    repeat(session, {2, 6}, 8);
    EXPECT_THAT(session.report().warnings, ElementsAre(HasSubstr(reason)));
    EXPECT_EQ(plain_executions(session), 8);
    EXPECT_EQ(activity().sessions.back().captures, 1) << "it must not keep trying";
    EXPECT_EQ(activity().graphs, 0);
  }
}

TEST_F(Capture, ARequestThatMovesOver256MibGetsNoLane) {
  const Session session = open("negate");
  session.warm_up({{{"x", row((1 << 25) + 1, 1)}}});
  EXPECT_THAT(session.report().notes, Contains(HasSubstr("256 MiB")));
  EXPECT_EQ(activity().sessions[0].captures, 0);
  session.warm_up({{{"x", row(8, 1)}}});
  EXPECT_THAT(graph_lanes(session), SizeIs(1));
}

TEST_F(Capture, AHugeOutputDoesNotKeepOtherShapesFromTheirLanes) {
  const Session session = open("outer_product");
  session.warm_up({{{"a", Tensor(DataType::float32, {1 << 13, 1})}, {"b", row(1 << 13, 1)}}});
  EXPECT_THAT(session.report().notes, Contains(HasSubstr("256 MiB")));
  session.warm_up({{{"a", Tensor(DataType::float32, {1 << 14, 1})}, {"b", row(1, 1)}}});
  EXPECT_THAT(graph_lanes(session), SizeIs(1));
}

TEST_F(Capture, RecurringDeviceBuffersAreUsedWithoutCopies) {
  const Session session = open("negate");
  const Tensor x = upload(row(8, 3));
  const Tensor y = upload(row(8, 0));
  const auto copies_in_a_run = [&] {
    const std::size_t before = activity().copies;
    session.run({{"x", x}}, {.buffers = {{"y", y}}});
    return activity().copies - before;
  };
  for (int i = 0; i < 16; ++i) {
    copies_in_a_run();
  }
  EXPECT_EQ(copies_in_a_run(), 2);
  EXPECT_EQ(copies_in_a_run(), 0);
  EXPECT_EQ(activity().graphs, 2);
  EXPECT_EQ(download(y).front(), -3);
}

TEST_F(Eviction, AFrequentShapeTakesTheLaneOfTheRarestShape) {
  const Session session = open("softmax", {.max_lanes = 2});
  repeat(session, {2, 8}, 10);
  repeat(session, {2, 7}, 3);
  // The newcomer must arrive more than twice as often as the rarest shape, plus a margin of 8.
  repeat(session, {2, 6}, 14);
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 7]", 1), lane_for("x [2, 8]", 8)));
  repeat(session, {2, 6}, 2);
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 6]", 2), lane_for("x [2, 8]", 8)));
  EXPECT_EQ(activity().graphs, 2);
  repeat(session, {2, 7}, 1);
  EXPECT_EQ(session.report().executions, 30);
}

TEST_F(Eviction, EvenTrafficOverMoreShapesThanLanesEvictsNothing) {
  const Session session = open("softmax", {.max_lanes = 2});
  for (int i = 0; i < 200; ++i) {
    repeat(session, {2, 8 - i % 5}, 1);
  }
  EXPECT_EQ(activity().sessions[0].captures, 2);
}

TEST_F(Eviction, MemoryIsFlatWhileEverLargerShapesReplaceEachOther) {
  const Session session = open("softmax", {.max_lanes = 2});
  std::optional<fake_cuda::Activity> full;
  // Each shape must arrive more than twice as often as the shape that it replaces.
  for (const int times : {3, 16, 42, 94}) {
    repeat(session, {1, times}, times);
    repeat(session, {2, times}, times);
    full = full.value_or(activity());
    EXPECT_EQ(activity().graphs, 2);
    EXPECT_EQ(activity().device_bytes, full->device_bytes);
    EXPECT_EQ(activity().handles, full->handles);
  }
  EXPECT_EQ(activity().sessions[0].captures, 8);
}

TEST_F(Eviction, TheAttentionKernelsOfEvictedLanesAreFreed) {
  evict_attention_lanes(6);
  EXPECT_EQ(activity().most_captures_on_a_thread, 4);
}

TEST_F(Staging, AReplayMovesAllInputsInOnePinnedCopyAndAllOutputsInAnother) {
  const Session session = open("sum_and_difference");
  session.warm_up({{{"a", floats({0, 0})}, {"b", floats({0, 0})}}});
  const fake_cuda::Activity before = activity();
  const Tensors outputs = session.run({{"a", floats({5, 7})}, {"b", floats({1, 2})}});
  EXPECT_THAT(values_of(outputs.at("sum")), ElementsAre(6, 9));
  EXPECT_THAT(values_of(outputs.at("difference")), ElementsAre(4, 5));
  EXPECT_EQ(activity().copies - before.copies, 2);
  EXPECT_EQ(activity().pageable_copies, 0);
  EXPECT_EQ(activity().pinned_bytes, before.pinned_bytes) << "pinned blocks must be reused";
  EXPECT_FALSE(fake_cuda::is_pinned(outputs.at("sum").data()));
}

TEST_F(Staging, SmallLanesKeepWorkingAfterALargeLaneReplacesTheSharedBuffers) {
  const Session session = open("negate");
  session.warm_up({{{"x", row(8, 1)}}, {{"x", row(100000, 1)}}});
  for (const std::int64_t length : {8, 100000, 8}) {
    expect_row(session.run({{"x", row(length, 2)}}).at("y"), -2);
  }
  EXPECT_THAT(graph_lanes(session),
              ElementsAre(lane_for("x [1, 8]", 2), lane_for("x [1, 100000]", 1)));
}

TEST_F(Staging, LargeAnswersStayInPinnedMemoryUntilCallersHold512Mib) {
  constexpr std::int64_t length = (1 << 20) + 1;  // Each answer takes a pinned block of 8 MiB.
  std::vector<Tensor> kept;
  {
    const Session session = open("negate");
    session.warm_up({{{"x", row(length, 0)}}});
    for (int i = 0; i < 66; ++i) {
      kept.push_back(session.run({{"x", row(length, static_cast<float>(i))}}).at("y"));
    }
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    expect_row(kept[i], -static_cast<float>(i));
    EXPECT_EQ(fake_cuda::is_pinned(kept[i].data()), i < 64) << i;
  }
}

TEST_F(Staging, DeviceRequestsAreOrderedOnTheCallersStreamWithoutWaiting) {
  for (void* const callers : {stream(), static_cast<void*>(nullptr)}) {
    for (const bool graphs : {true, false}) {
      const Session session = open("any_rank", {.stream = callers, .cuda_graph = graphs});
      Tensor x = upload(floats({0}));
      for (int i = 1; i < 8; ++i) {
        // The fake runs this copy only if the session's stream waits for the caller's stream.
        const Tensor fresh = floats({static_cast<float>(i)});
        driver().copy(x.data(), fresh.data(), x.bytes(), callers);
        const Tensors outputs = session.run({{"x", x}}, {.output_device = Device::cuda()});
        EXPECT_THAT(download(outputs.at("y"), callers), ElementsAre(-i));
      }
      EXPECT_THAT(graph_lanes(session), SizeIs(graphs ? 1 : 0));
    }
  }
}

TEST_F(OutOfMemory, ACaptureThatFailsOnceIsTriedAgain) {
  const Session session = open("softmax");
  for (const std::int64_t length : {6, 5}) {
    behavior().failing_instantiations = 2;
    repeat(session, {2, length}, 6);
  }
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 5]", 2), lane_for("x [2, 6]", 2)));
  EXPECT_THAT(session.report().warnings, IsEmpty());
}

TEST_F(OutOfMemory, WithNoRoomForLanesRequestsRunPlainlyAndOldLanesStay) {
  const Session session = open("softmax");
  repeat(session, {8192, 8}, 1);
  repeat(session, {2, 6}, 3);
  leave_free(1024);
  repeat(session, {4096, 8}, 6);
  repeat(session, {2, 6}, 2);
  EXPECT_THAT(session.report().warnings,
              ElementsAre(AllOf(HasSubstr("without CUDA graphs"), HasSubstr("out of memory"))));
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [2, 6]", 3)));
}

TEST_F(OutOfMemory, ARequestWithNoRoomForItsOutputFailsAlone) {
  const Session session = open("negate");
  session.warm_up({{{"x", row(1024, 1)}}});
  leave_free(1024);
  expect_error(ErrorCode::failed, {"out of memory"}, [&] {
    session.run({{"x", row(1024, 1)}}, {.output_device = Device::cuda()});
  });
  EXPECT_EQ(session.report().device_error, "");
  expect_row(session.run({{"x", row(1024, 2)}}).at("y"), -2);
  EXPECT_THAT(graph_lanes(session), ElementsAre(lane_for("x [1, 1024]", 1)));
}

TEST_F(OutOfMemory, FewerWorkersAreLoadedIfNotAllFit) {
  leave_free(fake_cuda::session_bytes * 7 / 2);
  const Session session = open("softmax", {.workers = 4});
  repeat(session, {2, 6}, 4);
  EXPECT_THAT(session.report().warnings, ElementsAre(HasSubstr("only 2 of 4 workers")));
}

TEST_F(OutOfMemory, AFullGpuIsAnErrorOrWithAutoAReasonToUseTheCpu) {
  leave_free(0);
  expect_error(ErrorCode::failed, {"out of memory"}, [] { open("softmax"); });
  const Session session(model_file("softmax"));
  repeat(session, {2, 6}, 1);
  EXPECT_EQ(session.report().provider, "cpu");
  EXPECT_THAT(session.report().warnings, Contains(HasSubstr("cuda was skipped")));
}

TEST_F(OutOfMemory, ABatchThatDoesNotFitIsSplitAndEveryRequestIsAnswered) {
  // The weights take 1 MiB, and a batch takes 4 KiB for each request.
  const Session session(
      model_file("wide"),
      {.providers = {Cuda{.memory_limit = ByteSize::parse("1536KiB"), .workers = 2}},
       .profiles = {Profile::parse("N=1:1:256")},
       .batch = "N"});
  for (int round = 0; round < 4; ++round) {
    expect_sums(session, 256);
  }
  EXPECT_THAT(session.report().warnings, Contains(HasSubstr("a batch failed")));
  const std::uint64_t before = session.report().executions;
  expect_sums(session, 256);
  EXPECT_LT(session.report().executions - before, 32);
}

TEST_F(OutOfMemory, AWorkerThatCannotBeAddedLeavesANoteAndTheOthersWorking) {
  const Session session = open("softmax");
  repeat(session, {2, 6}, 3);
  leave_free(fake_cuda::session_bytes / 2);
  load_until(session, [&] { return !session.report().notes.empty(); });
  EXPECT_THAT(session.report().notes, ElementsAre(HasSubstr("only 1 workers could be loaded")));
}

TEST_F(Health, AFatalErrorOnAnyGpuIsReportedWhateverItsMessageSays) {
  for (const bool has_lane : {false, true}) {
    const Session session = open("softmax", {.workers = 1, .device_ids = {1, 0}});
    repeat(session, {2, 6}, has_lane ? 3 : 1);
    behavior().failed_gpu = 1;
    expect_error(ErrorCode::failed, {"the device has failed", "GPU 1 has CUDA error 700"}, [&] {
      repeat(session, {2, 6}, 1);
    });
    behavior().failed_gpu.reset();
    repeat(session, {2, 6}, 1);
    EXPECT_THAT(session.report().device_error, HasSubstr("GPU 1 has CUDA error 700"));
  }
}

TEST_F(Health, ARequestThatTheModelRejectsDoesNotCountAgainstTheGpu) {
  const Session session = open("lookup");
  expect_error(ErrorCode::bad_input, {}, [&] { session.run({{"ids", integers({3})}}); });
  EXPECT_EQ(session.report().device_error, "");
}

TEST_F(Health, AReportDoesNotWaitForARunningRequest) {
  const Session session = open("softmax");
  repeat(session, {2, 6}, 3);
  std::future<Report> report;
  behavior().on_synchronize = [&] {
    if (!report.valid()) {
      report = std::async(std::launch::async, [&] { return session.report(); });
      EXPECT_EQ(report.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    }
  };
  repeat(session, {2, 6}, 1);
  behavior().on_synchronize = nullptr;
  EXPECT_THAT(report.get().lanes, SizeIs(2));
}

TEST_F(Workers, ShareOneCopyOfTheWeightsAndDivideTheRestOfTheMemoryLimit) {
  constexpr std::size_t weights = std::size_t{1} << 20U;
  const Session session = open("wide", {.memory_limit = ByteSize::mib(7), .workers = 3});
  EXPECT_EQ(activity().device_bytes, weights + 3 * fake_cuda::session_bytes);
  EXPECT_THAT(
      activity().sessions,
      AllOf(SizeIs(3), Each(Field(&SessionRecord::shared_weights, 1)),
            Each(Field(&SessionRecord::options, Contains(Pair("gpu_mem_limit", "2097152"))))));
  expect_sums(session, 16);
  EXPECT_THAT(
      open("wide", {.memory_limit = ByteSize::parse("512KiB"), .workers = 2}).report().warnings,
      ElementsAre(HasSubstr("the weights alone")));
}

TEST_F(Workers, AreAddedUnderLoadUpToFour) {
  const Session session = open("softmax");
  repeat(session, {2, 6}, 50);
  EXPECT_THAT(activity().sessions, SizeIs(1));
  load_until(session, [] { return every_session_has_a_lane(4); });
  EXPECT_TRUE(every_session_has_a_lane(4));
  EXPECT_EQ(session.report().executions, session.report().requests);
  EXPECT_THAT(session.report().warnings, IsEmpty());
}

TEST_F(Workers, OnASecondGpuTakeHostRequestsButNoDeviceRequests) {
  const Session session = open("softmax", {.workers = 1, .device_ids = {0, 1}});
  const Tensor x = upload(floats({1, 2}, {0, 0}));
  load_until(session, [&] {
    EXPECT_THAT(values_of(session.run({{"x", x}}).at("y")), ElementsAre(0.5, 0.5));
    return every_session_has_a_lane(2);
  });
  EXPECT_TRUE(every_session_has_a_lane(2));
  EXPECT_EQ(activity().sessions[1].options.at("device_id"), "1");
}

TEST_F(Workers, HalfPrecisionAttentionWithoutALaneRunsOnAFallbackWorker) {
  const Model model(model_file("fused_attention"));
  const Session session(model, {.providers = {Cuda{.workers = 1}}, .batch = "N"});
  const Tensors request = {{"x", synthetic_tensor(DataType::float16, {1, 8, 128})},
                           {"length", Tensor({1}, std::vector{8})}};
  const Tensors expected = Session(model, {.providers = {Cpu{}}}).run(request);
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(largest_error(session.run(request), expected), 0);
  }
  const std::vector<SessionRecord> sessions = activity().sessions;
  ASSERT_THAT(sessions, SizeIs(2));
  EXPECT_FALSE(sessions[0].options.contains("sdpa_kernel"));
  EXPECT_EQ(sessions[0].captures, 1);
  EXPECT_THAT(sessions[1].options, Contains(Pair("sdpa_kernel", "23")));
  EXPECT_EQ(sessions[1].captures, 0);
  EXPECT_EQ(sessions[1].plain_runs, 2);
  EXPECT_EQ(plain_executions(session), 2);
}

}  // namespace
}  // namespace shapelane::test
