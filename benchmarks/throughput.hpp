// Loops traffic through plain ONNX Runtime or a session, as fast as each will take it.
#pragma once

#include <atomic>
#include <cmath>
#include <future>
#include <thread>

#include "base/dedicated_thread.hpp"
#include "traffic.hpp"

namespace shapelane::benchmark {

using Clock = std::chrono::steady_clock;

constexpr Seconds trial(0.3);
/// During timing, only one value in this many is compared, which still covers every request.
constexpr std::size_t timed_stride = 997;
/// The limit on plain ONNX Runtime's input elements in flight, which is 256 images. More would not
/// fit in the GPU's memory beside the other sessions.
constexpr std::size_t max_in_flight = std::size_t{256} * 3 * 224 * 224;

/// Drives plain ONNX Runtime from several threads, each of which takes the next prepared batch. The
/// threads last from one `run` to the next, and so do ONNX Runtime's per-thread caches.
class PlainLoad {
 public:
  /// The sessions are dealt out to the threads in turn. With `warm`, each thread first runs every
  /// batch once.
  PlainLoad(std::span<const PlainOrt> sessions, std::vector<Tensors> batches, std::size_t threads,
            bool warm)
      : batches_(std::move(batches)), threads_(threads) {
    for (std::size_t thread = 0; thread < threads; ++thread) {
      for (const Tensors& batch : batches_) {
        threads_[thread].calls.push_back(sessions[thread % sessions.size()].bind(batch));
      }
    }
    on_each([&](const Calls& calls) {
      std::ranges::for_each(std::span(calls).first(warm ? calls.size() : 1),
                            [](const auto& call) { call(); });
    });
  }

  /// Returns requests/s.
  double run(Seconds time) {
    // Sorted batches start with the cheapest, so a fair measurement must end on a whole pass.
    const std::size_t pass = rows_of(0) > 1 ? batches_.size() : 1;
    std::atomic<std::size_t> next{};
    std::atomic<std::size_t> end{SIZE_MAX};
    std::atomic<std::int64_t> answered{};
    const Clock::time_point start = Clock::now();
    on_each([&](const Calls& calls) {
      for (std::size_t i = next++; i < end; i = next++) {
        calls[i % calls.size()]();
        answered += rows_of(i % calls.size());
        if (std::size_t open = SIZE_MAX; Clock::now() - start > time) {
          end.compare_exchange_strong(open, (next + pass - 1) / pass * pass);
        }
      }
    });
    return static_cast<double>(answered) / Seconds(Clock::now() - start).count();
  }

 private:
  using Calls = std::vector<std::function<void()>>;

  /// One thread, and its prepared call for each batch.
  struct Thread {
    Calls calls;
    DedicatedThread thread;
  };

  std::int64_t rows_of(std::size_t batch) const {
    return batches_[batch].begin()->second.shape()[0];
  }

  void on_each(const std::function<void(const Calls&)>& work) {
    std::vector<std::future<void>> all;
    all.reserve(threads_.size());
    for (Thread& each : threads_) {
      all.push_back(
          std::async(std::launch::async, [&] { each.thread.run([&] { work(each.calls); }); }));
    }
    std::ranges::for_each(all, &std::future<void>::get);
  }

  std::vector<Tensors> batches_;
  std::vector<Thread> threads_;
};

/// Keeps the fastest of the batch sizes and thread counts that plain ONNX Runtime was tried with.
struct Baseline {
  void consider(std::span<const PlainOrt> sessions, std::string_view options,
                const std::vector<Tensors>& requests, std::size_t batch_size,
                std::initializer_list<std::size_t> thread_counts) {
    const std::vector<Tensors> batches = in_batches(requests, batch_size);
    for (const std::size_t threads : thread_counts) {
      if (threads * batch_size * length_of(requests.back()) > max_in_flight) {
        continue;
      }
      auto tried = std::make_unique<PlainLoad>(sessions, batches, threads, sessions.size() > 1);
      tried->run(trial / 3);
      if (const double rate = tried->run(trial); rate > best) {
        *this = {name, std::move(tried), rate,
                 fmt::format("batch {}, {} threads{}", batch_size, threads, options)};
      }
    }
  }

  std::string_view name;
  std::unique_ptr<PlainLoad> load{};
  double best{};
  std::string how{};
  std::vector<double> rates{};
};

/// Submits requests to a session one by one, and compares each answer with plain ONNX Runtime's.
class CheckedLoad {
 public:
  CheckedLoad(const PlainOrt& plain, const std::vector<Tensors>& requests) : requests_(requests) {
    // Each request runs alone. Threads only shorten the wait, because a run is bound by the host.
    constexpr std::size_t threads = 4;
    expected_.resize(requests.size());
    std::vector<std::future<void>> parts(threads);
    for (std::size_t first = 0; first < threads; ++first) {
      parts[first] = std::async(std::launch::async, [&, first] {
        for (std::size_t i = first; i < requests.size(); i += threads) {
          expected_[i] = plain.run(requests[i]).begin()->second;
        }
      });
    }
    std::ranges::for_each(parts, &std::future<void>::get);
    for (const Tensor& answer : expected_) {
      scales_.push_back(std::abs(
          std::ranges::max(answer.values<float>(), {}, [](float v) { return std::abs(v); })));
    }
    const auto typical = static_cast<float>(median({scales_.begin(), scales_.end()}));
    for (float& scale : scales_) {
      scale = std::max(scale, typical);
    }
  }

  /// Returns requests/s over whole passes. Compares every `stride`-th value of every answer.
  double run(const Session& session, Seconds time, std::size_t stride) {
    std::size_t sent = 0;
    ended_ = 0;
    stride_ = stride;
    const Clock::time_point start = Clock::now();
    for (; sent == 0 || Clock::now() - start < time; sent += requests_.size()) {
      for (std::size_t i = 0; i < requests_.size(); ++i) {
        session.submit(requests_[i]).on_done([this, i](const Pending& ended) { check(i, ended); });
      }
    }
    while (ended_ < sent) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return static_cast<double>(sent) / Seconds(Clock::now() - start).count();
  }

  /// The largest error so far, relative to the output's typical size. It is infinite after a
  /// failure.
  double error() const { return error_; }

  /// The largest error of another plain session over all the requests, by the same measure.
  double error_of(const PlainOrt& other) const {
    double largest = 0;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      largest = std::max(largest, error_in(i, other.run(requests_[i]), 1));
    }
    return largest;
  }

 private:
  double error_in(std::size_t request, const Tensors& outputs, std::size_t stride) const {
    const Tensor& answer = outputs.begin()->second;
    if (answer.shape() != expected_[request].shape()) {
      return HUGE_VAL;
    }
    const std::span<const float> got = answer.values<float>();
    const std::span<const float> wanted = expected_[request].values<float>();
    float largest = 0;
    for (std::size_t i = (got.size() - 1) % stride; i < got.size(); i += stride) {
      largest = std::isfinite(got[i]) ? std::max(largest, std::abs(got[i] - wanted[i])) : HUGE_VALF;
    }
    return largest / scales_[request];
  }

  void check(std::size_t request, const Pending& ended) {
    double error = HUGE_VAL;
    try {
      error = error_in(request, ended.get(), stride_);
    } catch (const Error& failure) {
      if (std::isfinite(error_)) {
        fmt::print(stderr, "error: {}\n", failure.what());
      }
    }
    for (double known = error_; error > known && !error_.compare_exchange_weak(known, error);) {
    }
    ++ended_;
  }

  const std::vector<Tensors>& requests_;
  std::vector<Tensor> expected_;
  std::vector<float> scales_;
  std::size_t stride_{};
  std::atomic<std::size_t> ended_{};
  std::atomic<double> error_{};
};

}  // namespace shapelane::benchmark
