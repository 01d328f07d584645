// Reads and makes plain NumPy arrays through NumPy's C API. DLPack would take several microseconds
// for each request, which is all the time that `map` has when it feeds a GPU.
#pragma once

#include <shapelane/tensor.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// Must be called once before the other functions.
void import_numpy();

/// The element type of `value` if it is a plain NumPy array that can be read in place, and
/// otherwise `undefined`.
DataType numpy_type_of(nb::handle value);

/// These take an array whose type `numpy_type_of` knows.
Shape numpy_shape(nb::handle array);
std::span<const std::byte> numpy_bytes(nb::handle array);

/// True if the tensor is in host memory, and NumPy has its element type.
bool fits_numpy(const Tensor& tensor);

/// Returns an array that shares the memory of a tensor that `fits_numpy`.
nb::object to_numpy(Tensor tensor);

/// A Python object that keeps the tensor's memory alive.
nb::capsule owner_of(Tensor tensor);

}  // namespace shapelane::python
