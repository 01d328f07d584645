# Reads and writes .npy and .npz files. This is kept out of the library, so that the library does
# not have to link libzip.
file(GLOB io_sources CONFIGURE_DEPENDS io/*.cpp)
add_library(shapelane_io STATIC ${io_sources})
target_include_directories(shapelane_io PUBLIC .)
target_link_libraries(shapelane_io PUBLIC shapelane_support PRIVATE Libzip::zip Utfcpp::headers)

# Runs and times plain ONNX Runtime, as the baseline for `bench`, the benchmarks and the tests.
file(GLOB baseline_sources CONFIGURE_DEPENDS baseline/*.cpp)
add_library(shapelane_baseline STATIC ${baseline_sources})
target_include_directories(shapelane_baseline PUBLIC .)
target_link_libraries(shapelane_baseline PUBLIC shapelane_support PRIVATE OnnxRuntime::headers)

# Builds apps/<name> as the static library shapelane_<name>. Further arguments are its dependencies.
function(shapelane_add_app_library name)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/apps/${name}/*.cpp")
  add_library(shapelane_${name} STATIC ${sources})
  target_include_directories(shapelane_${name} PUBLIC "${PROJECT_SOURCE_DIR}/apps")
  target_link_libraries(shapelane_${name} PUBLIC ${ARGN} shapelane shapelane_support)
endfunction()

# Messages, progress bars, tables and exit statuses.
shapelane_add_app_library(console)
# Turns the command's INPUT arguments into requests, and texts into tokens.
shapelane_add_app_library(requests shapelane_console shapelane_io shapelane_process)
target_link_libraries(shapelane_requests PRIVATE Utfcpp::headers)
# Runs a folder of requests and writes their outputs, for `run`.
shapelane_add_app_library(run shapelane_requests)
# Measures a session beside plain ONNX Runtime, for `bench`.
shapelane_add_app_library(bench shapelane_baseline shapelane_process shapelane_requests)

# Child processes, for the command and the benchmarks.
add_library(shapelane_process STATIC process/python.cpp process/run_program.cpp)
target_include_directories(shapelane_process PUBLIC .)
target_link_libraries(shapelane_process PUBLIC shapelane_support PRIVATE BoostHeaders::headers)
# Starting a process is never hot, and Boost.Process is slow to optimise.
target_compile_options(shapelane_process PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-O0>)
# GCC warns of Asio's fences, which ThreadSanitizer ignores.
target_compile_options(shapelane_process PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

add_subdirectory(devices)
add_subdirectory(quantize)
add_subdirectory(tune)
add_subdirectory(serve)
add_subdirectory(cli)

# Little of this code runs for each request, and its JSON and argument parsing are slow to optimise.
foreach(name IN ITEMS cli devices quantize tune)
  target_compile_options(shapelane_${name}
    PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O1>)
endforeach()
