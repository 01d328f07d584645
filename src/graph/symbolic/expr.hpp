#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace shapelane::symbolic {

/// Thrown if shape inference cannot handle a node. `reason` completes the sentence "the node ...".
struct Unsupported {
  std::string reason;
};

/// A symbolic integer for shape inference, such as `2 * length + 1`. A *symbol* stands for one
/// dynamic dimension of the model's inputs, and has an integer ID.
///
/// It is a polynomial whose variables are symbols, rounded quotients, minima and maxima. It is kept
/// in one canonical form, and expressions that compare equal are equal for all sizes. The converse
/// need not hold. Cheap to copy. Arithmetic throws `Unsupported` on overflow, and when an
/// expression grows too large.
class Expr {
 public:
  /// The largest size that a dimension can have. Exporters write this number, or a larger one, as
  /// a slice's end to mean "to the end of the axis".
  static constexpr std::int64_t largest_size = INT32_MAX;
  /// `depends_on`, `symbols` and `grows_with` distinguish only this many symbols, and treat all
  /// later symbols as one symbol with this ID.
  static constexpr std::size_t distinct_symbols = 63;

  Expr(std::int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  /// The symbol with this ID, for a dimension whose size is at least `least`.
  static Expr symbol(std::size_t id, std::int64_t least);
  /// A size that is some unknown function of `a` and `b`. The same two arguments, in either
  /// order, give equal results.
  static Expr function_of(const Expr& a, const Expr& b);

  std::optional<std::int64_t> constant() const {
    return terms_ ? std::nullopt : std::optional(constant_);
  }
  std::optional<std::size_t> as_symbol() const;
  bool depends_on(std::size_t symbol) const;
  /// The symbols that it depends on, in ascending order.
  std::vector<std::size_t> symbols() const;

  /// Bounds that hold for all sizes. They are not always the tightest.
  double lower() const;
  double upper() const;

  /// True if the expression is known to be non-decreasing in `symbol`.
  bool grows_with(std::size_t symbol) const;

  /// The expression's value if each symbol has the size `sizes[id]`. Returns nothing if the
  /// expression contains a `function_of`, or overflows.
  std::optional<std::int64_t> evaluate(std::span<const std::int64_t> sizes) const;

  friend bool operator==(const Expr& a, const Expr& b) {
    return a.constant_ == b.constant_ && a.terms_hash() == b.terms_hash();
  }
  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b) { return a + b * -1; }

  /// The quotient, if polynomial division shows that there is no remainder at any sizes.
  friend std::optional<Expr> exact_divide(const Expr& a, const Expr& b);
  /// The quotient, rounded down. Throws `Unsupported` unless `b` is known to be positive.
  friend Expr floor_divide(const Expr& a, const Expr& b);
  friend Expr minimum(const Expr& a, const Expr& b);
  friend Expr maximum(const Expr& a, const Expr& b);

 private:
  struct Variable;
  struct Term;
  struct Terms;

  static Expr sum_of(std::int64_t constant, std::vector<Term> terms);
  static Expr of_variable(Variable variable);
  std::span<const Term> terms() const;
  const Variable* as_variable() const;
  std::uint64_t terms_hash() const;

  std::int64_t constant_;
  std::shared_ptr<const Terms> terms_;  ///< Null for a constant.
};

/// True if `a <= b` is known to hold for all sizes.
bool at_most(const Expr& a, const Expr& b);

/// The size of each axis.
using Dims = std::vector<Expr>;

Expr product(std::span<const Expr> factors);

}  // namespace shapelane::symbolic
