#include "runtime/ort_values.hpp"

#include <cstring>
#include <map>
#include <mutex>

#include "base/os.hpp"

namespace shapelane {
namespace {

ONNXTensorElementDataType to_ort(DataType type) {
  // ONNX Runtime numbers types as ONNX does, except that its 2-bit types come before e8m0.
  constexpr int first_difference = 24;
  const int number = static_cast<int>(type);
  const int shift = type == DataType::float8_e8m0 ? 2 : -1;
  return static_cast<ONNXTensorElementDataType>(number < first_difference ? number
                                                                          : number + shift);
}

Ort::Value strings_to_ort(const Tensor& tensor) {
  Ort::Value value =
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape().data(),
                               tensor.shape().size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  std::size_t index = 0;
  for (const std::string& text : tensor.values<std::string>()) {
    std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(index++, text.size()));
  }
  return value;
}

}  // namespace

const OrtMemoryInfo* memory_info(Device device) {
  // These are never released, as sessions with static storage may still run while the process
  // exits.
  if (device == Device{}) {
    static const OrtMemoryInfo* const host =
        Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault).release();
    return host;
  }
  static std::mutex mutex;
  static auto* const gpus = new std::map<int, Ort::MemoryInfo>;
  const std::lock_guard lock(mutex);
  return gpus
      ->try_emplace(device.index, "Cuda", OrtDeviceAllocator, device.index, OrtMemTypeDefault)
      .first->second;
}

Ort::Value to_ort(const Tensor& tensor) {
  if (tensor.type() == DataType::string) {
    return strings_to_ort(tensor);
  }
  return Ort::Value::CreateTensor(memory_info(tensor.device()), const_cast<void*>(tensor.data()),
                                  tensor.bytes(), tensor.shape().data(), tensor.shape().size(),
                                  to_ort(tensor.type()));
}

Tensor from_ort(Ort::Value value, DataType type, Device device) {
  Shape shape = value.GetTensorTypeAndShapeInfo().GetShape();
  if (type == DataType::string) {
    Tensor tensor(type, std::move(shape));
    std::size_t index = 0;
    for (std::string& text : tensor.values<std::string>()) {
      text = value.GetStringTensorElement(index++);
    }
    return tensor;
  }
  const void* const data = value.GetTensorRawData();
  // A forked child leaks its parent's values. Freeing one takes the lock of ONNX Runtime's arena,
  // which one of the parent's threads may have held at the fork.
  const auto free_unless_inherited = [process = os::process_id()](OrtValue* owned) {
    if (process == os::process_id()) {
      Ort::GetApi().ReleaseValue(owned);
    }
  };
  return Tensor::borrow(type, std::move(shape), data, device,
                        std::shared_ptr<OrtValue>(value.release(), free_unless_inherited));
}

}  // namespace shapelane
