#include "kernels/cuda/compiler.hpp"

#include <array>
#include <memory>

#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "device_sources.hpp"
#include "model/fingerprint.hpp"
#include "runtime/install_hint.hpp"

namespace shapelane::kernels {
namespace {

/// NVRTC from CUDA 13 or, for an ONNX Runtime that was built for CUDA 12, from that.
os::Library load_nvrtc() {
  for (const int version : {13, 12}) {
    try {
      return os::Library(os::is_windows ? fmt::format("nvrtc64_{}0_0.dll", version)
                                        : fmt::format("libnvrtc.so.{}", version));
    } catch (const Error&) {
      // The error below covers both versions.
    }
  }
  fail(ErrorCode::unavailable, "the float16 kernels need NVRTC, which was not found",
       how_to_fetch("cuda"));
}

/// Calls one of NVRTC's functions. The arguments must have the types of its parameters.
template <class... Arguments>
int call_nvrtc(const char* function, Arguments... arguments) {
  static const os::Library library = load_nvrtc();
  return reinterpret_cast<int (*)(Arguments...)>(library.find(function))(arguments...);
}

/// Calls a pair of functions, the first of which gives the size of what the second writes.
std::string read_from(void* program, const char* get_size, const char* get) {
  std::size_t size = 0;
  call_nvrtc(get_size, program, &size);
  std::string bytes(size, '\0');
  call_nvrtc(get, program, bytes.data());
  return bytes;
}

}  // namespace

CompiledKernel compile_kernel(const KernelName& name, int capability) {
  const std::string source = fmt::format(
      "#include \"kernels/cuda/device/{}\"\n"
      "using namespace shapelane::kernels;\n",
      name.file);
  void* program = nullptr;
  call_nvrtc("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu",
             static_cast<int>(device_source_paths.size()), device_source_texts.data(),
             device_source_paths.data());
  const std::shared_ptr<void> owner(program,
                                    [](void* owned) { call_nvrtc("nvrtcDestroyProgram", &owned); });
  const std::string expression = "shapelane::kernels::" + name.expression;
  call_nvrtc("nvrtcAddNameExpression", program, expression.c_str());

  // Only the target 90a has Hopper's own instructions.
  const std::string target = fmt::format("-arch=sm_{}{}", capability, capability == 90 ? "a" : "");
  const std::array options = {target.c_str(), "-std=c++17", "-default-device"};
  if (call_nvrtc("nvrtcCompileProgram", program, static_cast<int>(options.size()),
                 options.data()) != 0) {
    fail(ErrorCode::failed,
         fmt::format("NVRTC cannot compile the kernel {} for compute capability {}.{}",
                     name.expression, capability / 10, capability % 10),
         read_from(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str());
  }
  const char* symbol = nullptr;
  call_nvrtc("nvrtcGetLoweredName", program, expression.c_str(), &symbol);
  return {symbol, read_from(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN")};
}

const std::string& kernel_sources_digest() {
  static const std::string value = digest(fmt::to_string(fmt::join(device_source_texts, "")));
  return value;
}

}  // namespace shapelane::kernels
