// The error of the zoo's text models in float16 on CUDA, and that of plain ONNX Runtime with TF32.
// Both are measured against float32 on the CPU, over the whole traffic. A model whose vocabulary is
// not BERT's has two rows: one for the same texts in its own tokens, and one for BERT's token ids.
//
// Usage: cuda_float16_error [BUILD [EXPORT...]], where an export is a folder in BUILD/zoo

#include <cmath>
#include <numeric>
#include <thread>

#include "zoo.hpp"

namespace shapelane::benchmark {
namespace {

/// The mean of an answer's token vectors.
std::vector<double> pooled(const Tensor& answer) {
  std::vector<double> sums(static_cast<std::size_t>(answer.shape().back()));
  for (std::size_t i = 0; const float value : answer.values<float>()) {
    sums[i++ % sums.size()] += value;
  }
  return sums;
}

double cosine(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

std::ptrdiff_t label_of(const Tensor& logits) {
  return std::ranges::max_element(logits.values<float>()) - logits.values<float>().begin();
}

/// How far one side's answers are from the reference.
struct Errors {
  void add(const Tensor& answer, const Tensor& expected) {
    const double error = std::transform_reduce(
        answer.values<float>().begin(), answer.values<float>().end(),
        expected.values<float>().begin(), 0.0, [](double a, double b) { return std::max(a, b); },
        [](float a, float b) { return std::isfinite(a) ? std::abs(a - b) : HUGE_VAL; });
    differences.push_back(error);
    if (expected.shape().size() == 3) {
      lowest_cosine = std::min(lowest_cosine, cosine(pooled(answer), pooled(expected)));
    } else if (label_of(answer) != label_of(expected)) {
      ++changed_labels;
    }
  }

  double largest() const { return std::ranges::max(differences); }

  std::vector<double> differences;  ///< The largest in each answer.
  double lowest_cosine = 1;
  std::size_t changed_labels{};
};

bool compare(std::string_view name, const Model& model, const std::vector<Tensors>& requests) {
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  const Session reference(model,
                          {.providers = {Cpu{.threads = 1, .workers = cores}}, .no_batch = true});
  const std::vector<Pending> expected = reference.submit_all(requests);
  const Session session(model, {.providers = {Cuda{}}, .precision = Precision::fp16});
  const std::vector<Pending> answers = session.submit_all(requests);
  const PlainOrt plain(model, 0);
  const std::string& output = model.outputs().front().name;
  Errors theirs;
  Errors ours;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    theirs.add(plain.run(requests[i]).at(output), expected[i].get().at(output));
    ours.add(answers[i].get().at(output), expected[i].get().at(output));
  }
  const bool met = session.report().packed && ours.largest() <= 2 * theirs.largest() &&
                   ours.lowest_cosine >= 0.9999 && 1000 * ours.changed_labels <= requests.size();
  fmt::print("{:<20}{:>9.1e}{:>9.1e}{:>7.2f}{:>9.1e}{:>9.1e}{:>11.6f}{:>8}  {}\n", name,
             theirs.largest(), ours.largest(), ours.largest() / theirs.largest(),
             median(theirs.differences), median(ours.differences), ours.lowest_cosine,
             ours.changed_labels, met ? "met" : "MISSED");
  std::fflush(stdout);
  return met;
}

bool measure(const std::filesystem::path& build, const std::string& name) {
  const Model model(build / "zoo" / name);
  const std::filesystem::path file = own_traffic(build, name);
  bool met = compare(name, model, traffic_for(model, build, file));
  if (file != common_traffic) {
    met &= compare("  with BERT's ids", model, traffic_for(model, build));
  }
  return met;
}

bool all(const std::filesystem::path& build) {
  if (!announce("cuda") || !announce_zoo(build)) {
    return true;
  }
  fmt::print("{:<20}{:>25}{:>18}{:>11}{:>8}\n{:<20}{:>9}{:>9}{:>7}{:>9}{:>9}{:>11}{:>8}\n", "",
             "largest difference", "median", "lowest", "changed", "", "TF32", "float16", "ratio",
             "TF32", "float16", "cosine", "labels");
  bool met = true;
  for (const std::string& name : chosen_exports("bert-base")) {
    met &= measure(build, name);
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
