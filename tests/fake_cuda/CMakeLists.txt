if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

# This library plays both NVIDIA's driver and an ONNX Runtime that has the CUDA provider. Its file
# is libcuda.so.1, so it must stay out of lib/, where the real programs would find it.
add_library(fake_cuda SHARED driver.cpp execution_provider.cpp gpu.cpp python_api.cpp)
set_target_properties(fake_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(fake_cuda PRIVATE -O0)
target_link_libraries(fake_cuda PRIVATE OnnxRuntime::headers ${CMAKE_DL_LIBS})

# The tests from unit/ also run on real GPUs, which shows that the fake behaves like one.
add_executable(fake_cuda_tests
  default_stream_test.cpp environment.cpp provider_test.cpp ragged_test.cpp
  ../unit/cuda_test.cpp ../unit/float16_test.cpp ../unit/paged_decoder_test.cpp
  ../unit/ragged_rows_test.cpp)
add_dependencies(fake_cuda_tests custom_op recording_plugin)
target_compile_definitions(fake_cuda_tests
  PRIVATE CUSTOM_OP_FILE="$<TARGET_FILE_NAME:custom_op>" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
          PLUGIN_FILE="$<TARGET_FILE_NAME:recording_plugin>")
target_link_libraries(fake_cuda_tests
  PRIVATE fake_cuda shapelane_objects shapelane_baseline test_helpers)
# Unlike a RUNPATH, an RPATH is searched before LD_LIBRARY_PATH, which may hold the real driver.
target_link_options(fake_cuda_tests PRIVATE LINKER:--disable-new-dtags)
add_test(NAME fake_cuda COMMAND fake_cuda_tests)
