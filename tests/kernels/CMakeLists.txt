# Apart, because these need NVRTC, and so that compute-sanitizer can run them alone.
add_executable(kernel_tests compile_test.cpp reference_test.cpp)
target_link_libraries(kernel_tests PRIVATE shapelane_objects test_helpers)
add_test(NAME kernels COMMAND kernel_tests)
