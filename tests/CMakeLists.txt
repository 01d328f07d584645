shapelane_require(GTest=1.12)

# A library that ONNX Runtime loads, and that marks its entry points with SHAPELANE_API.
function(add_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE OnnxRuntime::headers)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_compile_definitions(${name} PRIVATE $<$<PLATFORM_ID:Windows>:SHAPELANE_BUILDING>)
endfunction()

add_plugin(custom_op custom_op/add_seven.cpp)
add_plugin(openvino_anywhere plugins/openvino_anywhere.cpp)
target_link_libraries(openvino_anywhere PRIVATE shapelane_support)
add_plugin(openvino_failing_npu plugins/openvino_failing_npu.cpp)
target_link_libraries(openvino_failing_npu PRIVATE shapelane_support)

add_library(test_helpers STATIC unit/helpers.cpp)
target_include_directories(test_helpers PUBLIC .)
# Optimising the tests themselves, or checking them with UBSan, only makes them slower to build.
target_compile_options(test_helpers PUBLIC -O0)
if(SHAPELANE_SANITIZE)
  target_compile_options(test_helpers PUBLIC -fno-sanitize=undefined)
endif()
target_link_libraries(test_helpers PUBLIC shapelane_support OnnxRuntime::headers
                                          GTest::gmock GTest::gtest_main)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp fuzz/properties.cpp)
list(FILTER sources EXCLUDE REGEX "unit/helpers.cpp$")
add_executable(shapelane_tests ${sources})
add_dependencies(shapelane_tests custom_op)
target_compile_definitions(shapelane_tests
  PRIVATE CUSTOM_OP_FILE="$<TARGET_FILE_NAME:custom_op>" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(shapelane_tests PRIVATE shapelane_objects shapelane_tune test_helpers)
add_test(NAME unit COMMAND shapelane_tests)

# Apart, so that ThreadSanitizer's build needs no other test.
add_executable(races_tests
  races/programs_test.cpp races/races_test.cpp races/state_test.cpp races/streams_test.cpp)
target_compile_definitions(races_tests PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_link_libraries(races_tests PRIVATE shapelane_objects shapelane_process test_helpers)
add_test(NAME races COMMAND races_tests)

add_subdirectory(fake_cuda)
add_subdirectory(fuzz)
add_subdirectory(kernels)
add_subdirectory(tensorrt)
