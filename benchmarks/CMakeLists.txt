add_custom_target(benchmarks)
foreach(name IN ITEMS analysis_time batcher bindings_overhead cpu_batching cpu_first_texts
                      cpu_overhead cuda_batching cuda_float16_error cuda_lanes cuda_memory
                      cuda_no_setup cuda_packed packed_rows)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE shapelane_baseline shapelane_process shapelane)
  add_dependencies(benchmarks ${name})
endforeach()

foreach(name IN ITEMS tuned_cpu tuned_cuda)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE shapelane_baseline shapelane_process shapelane_io shapelane)
  add_dependencies(${name} shapelane_cli)
  add_dependencies(benchmarks ${name})
endforeach()

add_executable(cuda_kernels cuda_kernels.cpp)
target_link_libraries(cuda_kernels PRIVATE shapelane_objects shapelane_baseline)
add_dependencies(benchmarks cuda_kernels)

add_executable(warm_start warm_start.cpp)
target_link_libraries(warm_start PRIVATE shapelane_baseline shapelane_process shapelane)
add_dependencies(benchmarks warm_start)

add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE shapelane_baseline shapelane_process shapelane
                                      BoostHeaders::headers)
add_dependencies(serving shapelane_cli)
add_dependencies(benchmarks serving)
