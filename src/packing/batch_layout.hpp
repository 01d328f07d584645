#pragma once

#include <optional>
#include <vector>

#include "packing/job.hpp"
#include "providers/executor.hpp"
#include "setup/buckets.hpp"
#include "shapes/bounds.hpp"

namespace shapelane {

namespace analysis {
class Analysis;
}

/// Says how a model's requests fit into batches on one device: which axis of each input is stacked,
/// which axes are padded, and which bucket and batch sizes are used. Immutable.
///
/// A `Job` is a request with its batch size, bucket and batch key. Jobs may share a batch only if
/// their keys are equal. The key holds what must match, such as the sizes of the axes that are
/// neither stacked nor padded. A padded dimension, such as the sequence length, may be shared by
/// axes of several inputs. A *bucket* has one size for each padded dimension, and requests are
/// rounded up to it. A *profile* is a range of input shapes, as in TensorRT.
class BatchLayout {
 public:
  /// `setup` has the model and its validated options, and must outlive the layout. `traits`
  /// describes the device, including what each new shape costs it.
  BatchLayout(const Setup& setup, const ExecutorTraits& traits);

  bool has_batch() const { return has_batch_; }
  bool has_padding() const { return padded_dimensions_ > 0; }

  /// True if padding, when it is on, goes up to the bucket's sizes. Otherwise a batch is padded
  /// only to its longest request's, unless `is_below_profiles`.
  bool pads_to_buckets() const { return traits_.new_shapes != ExecutorTraits::NewShapes::free; }

  /// True if the user's `pad` lets short requests be padded up to a profile's minimum, and no
  /// profile allows `job` at these padded sizes.
  bool is_below_profiles(const Job& job, const Sizes& sizes) const;

  /// Returns nothing for an input with no batch axis. Requests are merged only if they hold the
  /// same elements in such an input.
  std::optional<std::size_t> batch_axis(std::size_t input) const {
    return inputs_[input].batch_axis;
  }
  /// True if any axis of the input may be padded.
  bool is_padded(std::size_t input) const;
  double pad_value(std::size_t input) const { return inputs_[input].pad_value; }

  /// Works out the request's batch key and bucket, and whether it is batched, split or run alone.
  Job make_job(Request request) const;

  /// The shape of one of `job`'s inputs in a batch that has this batch size and these padded sizes.
  Shape shape_in_batch(const Job& job, std::size_t input, std::int64_t rows,
                       const Sizes& sizes) const;

  /// The allowed batch sizes and the cost of batches with `job`'s batch key and these padded sizes.
  BatchCost cost_of(const Job& job, const Sizes& sizes) const;

  /// Every bucket that the profiles allow for `job`'s batch key, or none if there are over `limit`.
  std::vector<Sizes> buckets_for(const Job& job, std::size_t limit) const;

  /// Every size that the profiles or the user's buckets give this padded dimension, ascending.
  Sizes buckets_of(std::size_t dimension) const;

 private:
  /// The role of each axis of one input.
  struct Input {
    std::optional<std::size_t> batch_axis;
    /// For each axis that is padded, its index in `Sizes`.
    std::vector<std::optional<std::size_t>> padded_index;
    double pad_value;
  };

  /// One profile's ranges, sorted by the role of their axes.
  struct ProfileLimits {
    bool allows(const Job& job, const Sizes& padded) const;

    Bounds others;  ///< The ranges of the axes that are neither batched nor padded.
    std::optional<Range> rows;
    std::vector<std::optional<Range>> sizes;
  };

  Sizes buckets_in(const ProfileLimits& limits, std::size_t dimension) const;
  bool can_merge_on_device(const Request& request) const;
  bool measure(Job& job) const;
  void apply_conditions(Job& job) const;
  void choose_bucket(Job& job) const;
  std::int64_t rows_within_output_budget(const Job& job) const;
  std::vector<Range> allowed_rows(const ProfileLimits& limits, std::int64_t budgeted) const;

  ExecutorTraits traits_;
  std::optional<std::int64_t> budget_;
  const analysis::Analysis* analysis_;  ///< This is null if the model's graph is not available.
  bool has_batch_;
  bool pads_up_to_profiles_;
  std::size_t padded_dimensions_;
  bool proves_merging_;
  bool proves_padding_;
  std::vector<BucketSizes> bucket_sizes_;  ///< One entry for each padded dimension.
  Sizes max_sizes_;                        ///< The model fails on larger sizes than these.
  std::vector<Input> inputs_;
  std::vector<ProfileLimits> limits_;
};

}  // namespace shapelane
