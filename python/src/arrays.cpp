#include "arrays.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include <shapelane/error.hpp>

#include "numpy_arrays.hpp"

namespace shapelane::python {
namespace {

using Readable = nb::ndarray<nb::ro, nb::c_contig>;
using Writable = nb::ndarray<nb::c_contig>;
using Code = nb::dlpack::dtype_code;

/// An element type and its DLPack equivalent.
struct Element {
  DataType type;
  Code code;
  std::uint8_t bits;

  nb::dlpack::dtype dtype() const { return {static_cast<std::uint8_t>(code), bits, 1}; }
};

constexpr auto elements = std::to_array<Element>({
    {DataType::float32, Code::Float, 32},
    {DataType::int64, Code::Int, 64},
    {DataType::int32, Code::Int, 32},
    {DataType::float16, Code::Float, 16},
    {DataType::float64, Code::Float, 64},
    {DataType::boolean, Code::Bool, 8},
    {DataType::int8, Code::Int, 8},
    {DataType::int16, Code::Int, 16},
    {DataType::uint8, Code::UInt, 8},
    {DataType::uint16, Code::UInt, 16},
    {DataType::uint32, Code::UInt, 32},
    {DataType::uint64, Code::UInt, 64},
    {DataType::complex64, Code::Complex, 64},
    {DataType::complex128, Code::Complex, 128},
    {DataType::bfloat16, Code::Bfloat, 16},
    {DataType::float8_e4m3fn, Code::Float8_E4M3FN, 8},
    {DataType::float8_e4m3fnuz, Code::Float8_E4M3FNUZ, 8},
    {DataType::float8_e5m2, Code::Float8_E5M2, 8},
    {DataType::float8_e5m2fnuz, Code::Float8_E5M2FNUZ, 8},
    {DataType::float8_e8m0, Code::Float8_E8M0FNU, 8},
});

const Element* element_of(DataType type) {
  const auto found = std::ranges::find(elements, type, &Element::type);
  return found == elements.end() ? nullptr : &*found;
}

/// The array's element type, or `undefined` if the library cannot read the array in place.
template <class Array>
DataType type_of(const Array& array) {
  const auto element = std::ranges::find(elements, array.dtype(), &Element::dtype);
  const int device = array.device_type();
  const bool is_reachable = device == nb::device::cpu::value ||
                            device == nb::device::cuda_host::value ||
                            device == nb::device::cuda::value;
  if (element == elements.end() || !is_reachable) {
    return DataType::undefined;
  }
  const std::size_t alignment = std::min(array.itemsize(), alignof(double));
  return std::bit_cast<std::uintptr_t>(array.data()) % alignment == 0 ? element->type
                                                                      : DataType::undefined;
}

template <class Array>
std::optional<Tensor> view(nb::handle source) {
  Array array;
  if (!nb::try_cast(source, array, /*convert=*/false) || type_of(array) == DataType::undefined) {
    return std::nullopt;
  }
  const bool on_gpu = array.device_type() == nb::device::cuda::value;
  return Tensor::borrow(type_of(array), {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                        array.data(), on_gpu ? Device::cuda(array.device_id()) : Device{},
                        defer_release(std::make_shared<Array>(array)));
}

Tensor to_input(nb::handle name, nb::handle value, nb::handle converter, InputCopier* copier) {
  if (const DataType type = numpy_type_of(value); type != DataType::undefined) {
    const std::span<const std::byte> bytes = numpy_bytes(value);
    return copier != nullptr
               ? copier->copy(type, numpy_shape(value), bytes)
               : Tensor::borrow(type, numpy_shape(value), bytes.data(), {},
                                defer_release(std::make_shared<nb::object>(nb::borrow(value))));
  }
  auto tensor = nb::cast<Tensor>(call(converter.attr("to_input"), name, value));
  if (copier == nullptr || tensor.device() != Device{} || tensor.type() == DataType::string) {
    return tensor;
  }
  return copier->copy(tensor.type(), tensor.shape(),
                      {static_cast<const std::byte*>(tensor.data()), tensor.bytes()});
}

Tensor from_texts(Shape shape, const std::vector<nb::bytes>& texts) {
  std::vector<std::string> values;
  values.reserve(texts.size());
  for (const nb::bytes& text : texts) {
    values.emplace_back(text.c_str(), text.size());
  }
  return {std::move(shape), values};
}

Tensor from_address(std::string_view type, Shape shape, std::uintptr_t address,
                    std::optional<int> gpu) {
  return Tensor::borrow(from_string<DataType>(type), std::move(shape),
                        std::bit_cast<const void*>(address), gpu ? Device::cuda(*gpu) : Device{});
}

nb::list texts_of(const Tensor& tensor) {
  nb::list texts;
  for (const std::string& text : tensor.values<std::string>()) {
    texts.append(nb::bytes(text.data(), text.size()));
  }
  return texts;
}

Tensor reinterpret(const Tensor& tensor, std::string_view type, Shape shape) {
  Tensor result = Tensor::borrow(from_string<DataType>(type), std::move(shape), tensor.data(),
                                 tensor.device(), std::make_shared<Tensor>(tensor));
  if (result.bytes() != tensor.bytes() || result.type() == DataType::string) {
    throw nb::value_error("the bytes do not fit that type and shape");
  }
  return result;
}

nb::object to_dlpack(const Tensor& tensor, nb::handle owner) {
  const Element* const element = element_of(tensor.type());
  if (element == nullptr) {
    throw nb::buffer_error("DLPack has no such element type");
  }
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const bool on_host = tensor.device() == Device{};
  return nb::ndarray<nb::array_api>(
             const_cast<void*>(tensor.data()), shape.size(), shape.data(),
             nb::make_tuple(owner, owner_of(tensor)), nullptr, element->dtype(),
             on_host ? nb::device::cpu::value : nb::device::cuda::value, tensor.device().index)
      .cast();
}

}  // namespace

Tensor InputCopier::copy(DataType type, Shape shape, std::span<const std::byte> bytes) {
  const std::size_t cells = bytes.size() / sizeof(Cell) + 1;
  const auto copy_to = [&](Cell* place, const std::shared_ptr<Cell[]>& block) {
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(place));
    return Tensor::borrow(type, std::move(shape), place, {}, block);
  };
  const std::size_t block_cells = block_bytes_ / sizeof(Cell);
  if (4 * cells > block_cells) {
    const auto own = std::make_shared_for_overwrite<Cell[]>(cells);
    return copy_to(own.get(), own);
  }
  if (cells > unused_.size()) {
    block_ = std::make_shared_for_overwrite<Cell[]>(block_cells);
    unused_ = {block_.get(), block_cells};
  }
  return copy_to(std::exchange(unused_, unused_.subspan(cells)).data(), block_);
}

Tensors to_request(nb::handle feed, nb::handle converter, InputCopier* copier) {
  const auto inputs = nb::borrow<nb::dict>(
      nb::isinstance<nb::dict>(feed) ? nb::borrow(feed) : call(converter.attr("to_dict"), feed));
  Tensors request;
  for (const auto& [key, value] : inputs) {
    std::string_view name;
    if (!nb::try_cast(key, name)) {
      throw Error(ErrorCode::bad_input,
                  std::string("a feed's keys are input names, not ") + nb::repr(key).c_str());
    }
    request.emplace(name, to_input(key, value, converter, copier));
  }
  return request;
}

nb::object to_output(Tensor tensor, nb::handle converter) {
  return fits_numpy(tensor) ? to_numpy(std::move(tensor))
                            : call(converter.attr("to_output"), nb::cast(std::move(tensor)));
}

nb::list to_output_list(const Tensors& outputs, const std::vector<std::string>& names,
                        nb::handle converter) {
  nb::list answer;
  for (const std::string& name : names) {
    answer.append(to_output(outputs.at(name), converter));
  }
  return answer;
}

void bind_tensor(nb::module_& module) {
  import_numpy();
  nb::class_<Tensor>(module, "Tensor")
      .def_static("view",
                  [](nb::handle source, bool writable) {
                    return writable ? view<Writable>(source) : view<Readable>(source);
                  })
      .def_static("from_texts", from_texts)
      .def_static("from_address", from_address, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_prop_ro("type", [](const Tensor& tensor) { return to_string(tensor.type()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("nbytes", &Tensor::bytes)
      .def_prop_ro("gpu",
                   [](const Tensor& tensor) {
                     const Device device = tensor.device();
                     return device == Device{} ? std::nullopt : std::optional(device.index);
                   })
      .def("texts", texts_of)
      .def("reinterpret", reinterpret)
      .def("to_dlpack", to_dlpack);
}

}  // namespace shapelane::python
