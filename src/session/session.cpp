#include <shapelane/session.hpp>

#include <algorithm>
#include <atomic>

#include "session/request_checks.hpp"
#include "session/samples.hpp"
#include "session/selection.hpp"
#include "support/text.hpp"

namespace shapelane {

struct Session::Impl {
  Impl(const Model& model, const SessionOptions& options)
      : setup(model, options), selection(select_provider(setup, check_setup(setup))) {}

  Request check(const Tensors& inputs, const RunOptions& options) const {
    Request request = check_request(setup, selection.executor->device(), inputs, options);
    if (options.performance_mode) {
      // Through its string, so that a value outside the enum is refused before QNN sees it.
      request.performance_mode =
          to_string(from_string<Qnn::PerformanceMode>(to_string(*options.performance_mode)));
      if (selection.report.provider != "qnn") {
        setup.journal.note("a request's performance mode has no effect, as only qnn has one");
      }
    }
    return request;
  }

  /// ONNX says that axes with one name have one size, yet many exported models reuse a name for
  /// sizes that differ. So the rule binds only where the user has vouched for the name, or where
  /// the model itself then fails.
  std::vector<Tensor> run_despite(const Disagreement& disagreement, const Request& request) const {
    const auto names_it = [&](const Profile& profile) {
      return profile.ranges().contains(disagreement.dimension);
    };
    if (setup.options.strict || std::ranges::any_of(setup.options.profiles, names_it)) {
      fail(ErrorCode::bad_input, disagreement.description);
    }
    std::vector<Tensor> outputs =
        about(disagreement.description, [&] { return selection.executor->run(request); });
    setup.journal.warn(fmt::format("a request gave the dimension {} two different sizes",
                                   quote(disagreement.dimension)));
    return outputs;
  }

  Setup setup;
  Selection selection;
  std::atomic<std::uint64_t> requests{};
};

Session::Session(const Model& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}

Session::Session(const std::filesystem::path& model, const SessionOptions& options)
    : Session(Model(model), options) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Tensors Session::run(const Tensors& inputs, const RunOptions& options) const {
  ++impl_->requests;
  const Request request = impl_->check(inputs, options);
  const std::optional<Disagreement> disagreement = find_disagreement(model(), request);
  std::vector<Tensor> results = disagreement ? impl_->run_despite(*disagreement, request)
                                             : impl_->selection.executor->run(request);
  Tensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.emplace(model().outputs()[request.outputs[i].index].name, std::move(results[i]));
  }
  return outputs;
}

void Session::warm_up() const {
  try {
    warm_up(corner_samples(impl_->setup));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::bad_input) {
      throw;
    }
    impl_->setup.journal.warn(fmt::format(
        "warm_up() stopped at a made-up request, so give it real samples: {}", error.what()));
  }
}

void Session::warm_up(const std::vector<Tensors>& samples, const RunOptions& options) const {
  std::vector<Request> requests;
  for (const Tensors& sample : samples) {
    for (Request::Output& output : requests.emplace_back(impl_->check(sample, options)).outputs) {
      output.buffer = nullptr;
    }
  }
  impl_->selection.executor->warm_up(requests);
}

const Model& Session::model() const noexcept { return impl_->setup.model; }

Report Session::report() const {
  Report report = impl_->selection.report;
  impl_->selection.executor->describe(report);
  impl_->setup.journal.copy_to(report);
  report.requests = impl_->requests;
  return report;
}

}  // namespace shapelane
