// Arrays to tensors and back. Plain NumPy arrays are converted here, and all else by `bridge`, a
// `shapelane._arrays.Bridge`.
#pragma once

#include <string>
#include <vector>

#include <shapelane/tensor.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// A feed's tensors. They share the caller's memory, except for those on the host if `copy`.
Tensors to_request(nb::handle feed, nb::handle bridge, bool copy);

/// The outputs that are named, in that order, without a copy.
nb::list to_answer(const Tensors& outputs, const std::vector<std::string>& names,
                   nb::handle bridge);

void bind_tensor(nb::module_& module);

}  // namespace shapelane::python
