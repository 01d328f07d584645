// These tests run twice: on a real GPU in shapelane_tests, and on a fake one in fake_cuda_tests.

#include <thread>

#include "exports.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "on_gpu.hpp"
#include "providers/cuda/convolutions.hpp"
#include "providers/cuda/kernel_state.hpp"
#include "running_sum.hpp"
#include "tensor/crop_or_tile.hpp"

namespace shapelane::test {
namespace {

TEST_F(OnGpu, AutoPicksItAndSaysThatItNarrowsTypes) {
  const Report report = Session(model_file("softmax")).report();
  EXPECT_EQ(report.provider, "cuda");
  EXPECT_EQ(report.nodes.at("cuda"), 1);
  EXPECT_EQ(report.precision.find("TF32") != std::string::npos, cuda::has_tf32(0));
  EXPECT_EQ(open("softmax", {.tf32 = false}).report().precision, "as in the model");
}

TEST_F(OnGpu, StepsAreMergedWhileTheirStateStaysOnTheDevice) {
  for (const Cuda& cuda : {Cuda{}, Cuda{.cuda_graph = false}, Cuda{.stream = stream()}}) {
    const Session session = open_running_sum({.providers = {cuda}});
    expect_separate_sums(session, 48, 10);
    const Report report = session.report();
    EXPECT_LT(report.executions, report.requests);
    EXPECT_THAT(report.warnings, IsEmpty());
    EXPECT_THAT(report.notes, testing::Not(Contains(HasSubstr("state in host memory"))));
  }
}

TEST_F(OnGpu, EveryOptionIsAccepted) {
  const Cuda all = {0,
                    stream(),
                    true,
                    8,
                    ByteSize::gib(1),
                    Cuda::ArenaGrowth::same_as_requested,
                    false,
                    true,
                    true,
                    Cuda::ConvSearch::heuristic,
                    false,
                    23,
                    2};
  repeat(open("softmax", all), {2, 6}, 5);
}

TEST_F(OnGpu, AnAbsentDeviceOrAnUnknownRawOptionIsAnError) {
  expect_error(ErrorCode::unavailable, {"device_id is 99"},
               [] { open("softmax", {.device_id = 99}); });
  expect_error(ErrorCode::bad_setup, {"no_such_key"}, [] {
    Session(model_file("softmax"),
            {.providers = {Provider(Cuda{}).with_raw_option("no_such_key", "1")}});
  });
}

TEST_F(OnGpu, ARequestOverTheMemoryLimitCostsOnlyItself) {
  const Session session = open("softmax", {.memory_limit = ByteSize::mib(8)});
  repeat(session, {2, 6}, 5);
  expect_error(ErrorCode::failed, {"memory"}, [&] {
    session.run({{"x", Tensor(DataType::float32, {4096, 4096})}});
  });
  repeat(session, {2, 6}, 5);
}

TEST_F(OnGpu, OnlyAShapeThatRecursGetsALane) {
  const Session session = open("softmax");
  for (std::int64_t length = 20; length > 0; --length) {
    repeat(session, {2, length}, length == 6 ? 10 : 1);
  }
  const std::vector<Report::Lane> lanes = graph_lanes(session);
  ASSERT_THAT(lanes, SizeIs(1));
  EXPECT_EQ(lanes[0].shapes, "x [2, 6]");
  EXPECT_EQ(lanes[0].executions, 8);
}

TEST_F(OnGpu, LanesAreBoundedAndFollowTheTraffic) {
  const Session session = open("softmax", {.max_lanes = 1});
  repeat(session, {2, 6}, 5);
  repeat(session, {2, 5}, 5);
  EXPECT_THAT(graph_lanes(session), ElementsAre(testing::Field(&Report::Lane::shapes, "x [2, 6]")));
  repeat(session, {2, 5}, 50);
  EXPECT_THAT(graph_lanes(session), ElementsAre(testing::Field(&Report::Lane::shapes, "x [2, 5]")));
}

TEST_F(OnGpu, AfterWarmUpTheFirstRequestIsAReplay) {
  const Session session(model_file("softmax"),
                        {.providers = {Cuda{}}, .profiles = {Profile::parse("N=1:2:4,L=1:6:8")}});
  session.warm_up();
  const std::uint64_t warm_up_runs = session.report().warm_up_runs;
  for (const Shape& shape : {Shape{1, 1}, {2, 6}, {4, 8}}) {
    repeat(session, shape, 1);
  }
  EXPECT_THAT(
      graph_lanes(session),
      testing::AllOf(SizeIs(3), testing::Each(testing::Field(&Report::Lane::executions, 1))));
  EXPECT_EQ(session.report().warm_up_runs, warm_up_runs);
}

TEST_F(OnGpu, ShapeArithmeticOnTheCpuAndEmptyTensorsAreNoObstacle) {
  for (const auto& [model, profile] :
       {std::pair{"shape_arithmetic", "N=2,L=3"}, {"append", "P=0"}}) {
    const Session session(
        model_file(model),
        {.providers = {Cuda{}}, .profiles = {Profile::parse(profile)}, .strict = true});
    session.warm_up();
    EXPECT_THAT(graph_lanes(session), SizeIs(1)) << session.report();
  }
}

TEST_F(OnGpu, AModelThatCannotBeCapturedSaysWhy) {
  const std::map<std::string, std::string> reasons = {{"expand", "values in 'size'"},
                                                      {"branch", "control flow"},
                                                      {"random", "random"},
                                                      {"partly_cpu", "Hardmax"}};
  for (const auto& [model, reason] : reasons) {
    const Session session = open(model);
    session.warm_up();
    EXPECT_THAT(graph_lanes(session), IsEmpty());
    EXPECT_THAT(session.report().notes, ElementsAre(HasSubstr(reason)));
  }
  EXPECT_THAT(open("expand", {.cuda_graph = true}).report().warnings,
              ElementsAre(HasSubstr("without CUDA graphs")));
}

TEST_F(OnGpu, ComputeLeftOnTheCpuWarnsOrWithStrictFails) {
  EXPECT_THAT(open("partly_cpu").report().warnings,
              ElementsAre(HasSubstr("on the CPU: 1 Hardmax")));
  expect_error(ErrorCode::failed, {"1 Hardmax"},
               [] { Session(model_file("partly_cpu"), {.providers = {Cuda{}}, .strict = true}); });
}

TEST_F(OnGpu, TakingNoComputationIsNotWorking) {
  expect_error(ErrorCode::failed, {"none of the model's computation"}, [] { open("cpu_only"); });
  const Report report = Session(model_file("cpu_only")).report();
  EXPECT_EQ(report.provider, "cpu");
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("cuda was skipped")));
}

TEST_F(OnGpu, OneDeviceBufferIsInputAndOutputAndWarmUpLeavesItAlone) {
  for (const bool graphs : {true, false}) {
    for (const bool warm : {true, false}) {
      const Session session = open("double", {.cuda_graph = graphs, .tf32 = false});
      const Tensor state = upload(Tensor(DataType::float32, {2, 32}));
      const RunOptions in_place{.buffers = {{"y", state}}};
      if (warm) {
        session.warm_up({{{"x", state}}}, in_place);
      }
      for (int step = 0; step < 10; ++step) {
        ASSERT_EQ(download(state), std::vector(64, static_cast<float>((1 << step) - 1)));
        session.run({{"x", state}}, in_place);
      }
      EXPECT_THAT(graph_lanes(session), SizeIs(graphs ? 1 : 0));
    }
  }
}

TEST_F(OnGpu, BuffersThatKeepComingAreUsedInPlaceAndMayStillChangeOrMove) {
  const Session session = open("softmax");
  const Shape shape = {4, 64};
  std::vector<std::uint64_t> preparing_runs;
  // Memory that is freed tends to come back at the same address.
  for (unsigned round = 0; round < 3; ++round) {
    Tensor x = upload(Tensor(DataType::float32, shape));
    const Tensor y = upload(Tensor(DataType::float32, shape));
    const Tensor other = upload(Tensor(DataType::float32, shape));
    for (unsigned i = 0; i < 80; ++i) {
      const Tensor values = synthetic_tensor(DataType::float32, shape, round * 100 + i);
      driver().copy(x.data(), values.data(), values.bytes(), stream());
      driver().synchronize(stream());
      const Tensor& out = i == 75 ? other : i == 77 ? x : y;
      session.run({{"x", x}}, {.buffers = {{"y", out}}});
      ASSERT_LE(relative_error(floats(shape, download(out)), softmax_of(values)), 1e-6) << i;
      if (i == 10 || i == 79) {
        preparing_runs.push_back(session.report().warm_up_runs);
      }
    }
    EXPECT_EQ(preparing_runs.back() - preparing_runs.end()[-2], 2) << "one recording a round";
  }
}

TEST_F(OnGpu, HostAndDeviceTensorsMixAndDeviceOutputsAreTheCallers) {
  std::vector<Tensor> kept;
  for (const bool graphs : {true, false}) {
    const Session session = open("sum_and_difference", {.cuda_graph = graphs});
    for (int i = 0; i < 6; ++i) {
      const Tensor difference = floats({0});
      const auto value = static_cast<float>(kept.size());
      kept.push_back(
          session
              .run({{"a", upload(floats({value}))}, {"b", floats({100})}},
                   {.buffers = {{"difference", difference}}, .output_device = Device::cuda()})
              .at("sum"));
      EXPECT_THAT(values_of(difference), ElementsAre(value - 100));
    }
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    EXPECT_THAT(download(kept[i]), ElementsAre(100 + i));
  }
}

TEST_F(OnGpu, AShapeTensorMayBeOnTheDevice) {
  const Session session = open("expand");
  const Tensors inputs = {{"x", upload(floats({3}))}, {"size", upload(integers({1, 2}))}};
  EXPECT_THAT(download(session.run(inputs, {.output_device = Device::cuda()}).at("y")),
              ElementsAre(-3, -3));
}

TEST_F(OnGpu, CapturesDoNotDisturbOtherSessionsThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([] {
      for (int round = 0; round < 3; ++round) {
        const Session session = open("softmax");
        for (std::int64_t length = 1; length < 100000; length *= 4) {
          repeat(session, {1, std::min<std::int64_t>(length, 512)}, 4);
          session.run({{"x", Tensor(DataType::float32, {64, length})}});
        }
        EXPECT_THAT(session.report().warnings, IsEmpty());
      }
    });
  }
}

TEST_F(OnGpu, CurrentExportsGetGraphsAndKeepTheirAnswers) {
  for (const std::string name :
       {"bert-optimum", "bert-dynamo", "bert-classifier-optimum", "distilbert-classifier-optimum",
        "mpnet-optimum", "mpnet-dynamo", "roberta-optimum", "roberta-dynamo", "vit-optimum",
        "resnet-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    const Tensors request = request_for(model);
    const Tensors expected = Session(model, {.providers = {Cpu{}}}).run(request);
    const Session session(model, {.providers = {Cuda{.tf32 = false}}, .strict = true});
    for (int i = 0; i < 5; ++i) {
      EXPECT_LE(largest_error(session.run(request), expected), 1e-4);
    }
    EXPECT_THAT(graph_lanes(session), SizeIs(1)) << session.report();
  }
}

TEST_F(OnGpu, ALargerRequestKeepsTheLanesOfSmallerOnes) {
  for (const std::string name : {"bert-classifier-optimum", "mpnet-dynamo", "resnet-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    const Session session(model, {.providers = {Cuda{.tf32 = false}}, .no_batch = true});
    const Tensors small = request_for(model);
    const Tensors expected = session.run(small);
    session.warm_up({small});
    const std::uint64_t warm_up_runs = session.report().warm_up_runs;
    for (const std::int64_t rows : {4, 24, 200}) {
      Tensors large;
      for (const auto& [input, tensor] : small) {
        Shape shape = tensor.shape();
        shape.front() = rows;
        large[input] = crop_or_tile(tensor, shape);
      }
      session.run(large);
      EXPECT_LE(largest_error(session.run(small), expected), 1e-4);
    }
    EXPECT_EQ(session.report().warm_up_runs, warm_up_runs);
    EXPECT_THAT(graph_lanes(session), ElementsAre(testing::Field(&Report::Lane::executions, 3)));
  }
}

TEST_F(OnGpu, LanesGiveRightAnswersAfterTheirCompiledKernelsAreFreed) {
  // The fifth shape gets a new capture thread.
  evict_attention_lanes(6);
}

TEST(KernelState, OlderRuntimesMayFreeABufferInAnyModel) {
  const Model model(model_file("softmax"));
  const Dataflow dataflow(model.impl().ir);
  const fs::path no_trace;
  std::atomic<std::size_t> traces;
  const OrtSessionConfig config{model, dataflow, {}, no_trace, traces};
  EXPECT_TRUE(cuda::kernel_state_of(config, "1.24.2").grows_buffers);
  EXPECT_FALSE(cuda::kernel_state_of(config, "1.32.0").grows_buffers);
}

TEST(Convolutions, AreRecognisedWithoutTheOptionalStrides) {
  const Model model = tiny_export("resnet-optimum");
  ir::Model graph = model.impl().ir;
  for (ir::Node& node : graph.graph.nodes) {
    std::erase_if(node.attributes,
                  [](const ir::Attribute& each) { return each.name == "strides"; });
  }
  EXPECT_TRUE(cuda::is_convolutional(with_graph(model, graph, {})));
}

TEST_F(OnGpu, AConvolutionalNetworkRunsChannelsLastUnlessTheUserChooses) {
  const Model model = tiny_export("resnet-optimum");
  const Session session(model, {.providers = {Cuda{}}, .strict = true});
  EXPECT_EQ(session.report().options.contains("prefer_nhwc"), cuda::has_tf32(0));
  const Tensors request = request_for(model);
  EXPECT_LE(
      largest_error(session.run(request), Session(model, {.providers = {Cpu{}}}).run(request)),
      1e-2);
  EXPECT_THAT(Session(model, {.providers = {Cuda{.prefer_nhwc = false}}}).report().options,
              ElementsAre(testing::Pair("prefer_nhwc", "0")));
}

TEST_F(OnGpu, ALaneOutlivesTheThreadThatAskedForIt) {
  const Session session = open("fused_attention");
  const Tensors request = {{"x", synthetic_tensor(DataType::float16, {2, 32, 128})},
                           {"length", Tensor({2}, std::vector{32, 20})}};
  Tensors expected;
  std::jthread([&] {
    expected = session.run(request);
    session.warm_up({request});
  }).join();
  for (int round = 0; round < 4; ++round) {
    // Other kernels take the place of any that were unloaded.
    std::jthread([&] {
      session.run({{"x", synthetic_tensor(DataType::float16, {1, 8 + round, 128})},
                   {"length", Tensor({1}, std::vector{8})}});
    }).join();
    EXPECT_EQ(largest_error(session.run(request), expected), 0);
  }
  EXPECT_THAT(graph_lanes(session), SizeIs(1));
}

}  // namespace
}  // namespace shapelane::test
