#include "numpy_arrays.hpp"

#include <algorithm>
#include <array>

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

namespace shapelane::python {
namespace {

struct NumpyType {
  DataType type;
  int number;
};

/// A type's first row is the one that outputs get. C has two names for some sizes of integer.
constexpr auto numpy_types = std::to_array<NumpyType>({
    {DataType::float32, NPY_FLOAT32},
    {DataType::int64, NPY_INT64},
    {DataType::int32, NPY_INT32},
    {DataType::float16, NPY_FLOAT16},
    {DataType::float64, NPY_FLOAT64},
    {DataType::boolean, NPY_BOOL},
    {DataType::int8, NPY_INT8},
    {DataType::int16, NPY_INT16},
    {DataType::uint8, NPY_UINT8},
    {DataType::uint16, NPY_UINT16},
    {DataType::uint32, NPY_UINT32},
    {DataType::uint64, NPY_UINT64},
    {DataType::complex64, NPY_COMPLEX64},
    {DataType::complex128, NPY_COMPLEX128},
    {DataType::int64, NPY_LONGLONG},
    {DataType::uint64, NPY_ULONGLONG},
    {DataType::int32, NPY_INT},
    {DataType::uint32, NPY_UINT},
});

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

DataType numpy_type_of(nb::handle value) {
  // The second test asks for contiguous and aligned elements, in this machine's byte order.
  if (!PyArray_CheckExact(value.ptr()) || !PyArray_ISCARRAY_RO(as_array(value))) {
    return DataType::undefined;
  }
  const auto row =
      std::ranges::find(numpy_types, PyArray_TYPE(as_array(value)), &NumpyType::number);
  return row == numpy_types.end() ? DataType::undefined : row->type;
}

Shape numpy_shape(nb::handle array) {
  const npy_intp* const sizes = PyArray_DIMS(as_array(array));
  return {sizes, sizes + PyArray_NDIM(as_array(array))};
}

std::span<const std::byte> numpy_bytes(nb::handle array) {
  return {static_cast<const std::byte*>(PyArray_DATA(as_array(array))),
          static_cast<std::size_t>(PyArray_NBYTES(as_array(array)))};
}

bool fits_numpy(const Tensor& tensor) {
  return tensor.device() == Device{} &&
         std::ranges::find(numpy_types, tensor.type(), &NumpyType::type) != numpy_types.end();
}

nb::object to_numpy(Tensor tensor) {
  static_assert(sizeof(npy_intp) == sizeof(Shape::value_type));
  const int number = std::ranges::find(numpy_types, tensor.type(), &NumpyType::type)->number;
  nb::object array = nb::steal(PyArray_SimpleNewFromData(
      static_cast<int>(tensor.shape().size()),
      reinterpret_cast<const npy_intp*>(tensor.shape().data()), number, tensor.data()));
  if (!array.is_valid() ||
      PyArray_SetBaseObject(as_array(array), owner_of(std::move(tensor)).release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

nb::capsule owner_of(Tensor tensor) {
  return {new Tensor(std::move(tensor)),
          [](void* held) noexcept { delete static_cast<Tensor*>(held); }};
}

}  // namespace shapelane::python
