# Helpers that use only the public types and hold no state of a session. They are compiled once, and
# the library, the command and the Python module each link them.
file(GLOB support_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
     base/*.cpp tensor/*.cpp onnx/*.cpp)
list(REMOVE_ITEM support_sources base/diagnostics.cpp base/log.cpp tensor/tensor.cpp)
list(APPEND support_sources compare/difference.cpp model/model_folder.cpp shapes/shape_counts.cpp
     runtime/cuda_driver.cpp runtime/cuda_gpu.cpp runtime/ort_values.cpp)
file(GLOB_RECURSE library_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
     *.cpp ../bindings/c/*.cpp)
list(REMOVE_ITEM library_sources ${support_sources})
if(WIN32)
  list(FILTER support_sources EXCLUDE REGEX "_linux.cpp$")
else()
  list(FILTER support_sources EXCLUDE REGEX "_windows.cpp$")
endif()
add_library(shapelane_support STATIC ${support_sources})
# The macros of windows.h must not reach the other files of a unity build.
set_source_files_properties(base/os_windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(shapelane_support PUBLIC . ../include)
target_include_directories(shapelane_support
  SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(shapelane_support
  PUBLIC nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
         $<TARGET_NAME_IF_EXISTS:shapelane_manifest>
  PRIVATE Protozero::headers OnnxRuntime::headers)

# The library's code, apart from the shared library so that unit tests can reach inside it.
add_library(shapelane_objects OBJECT ${library_sources})
target_compile_definitions(shapelane_objects
  PRIVATE SHAPELANE_BUILDING SHAPELANE_VERSION="${PROJECT_VERSION}")
target_link_libraries(shapelane_objects PUBLIC shapelane_support OnnxRuntime::headers
                                        PRIVATE Utfcpp::headers Xxhash::headers)

# The CUDA kernels are compiled at run time, so the library holds their sources.
file(GLOB device_sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
     kernels/cuda/device/*.cuh)
list(APPEND device_sources graph/fused_operators.hpp kernels/arguments.hpp kernels/noise.hpp
                           kernels/cuda/tiles.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_sources})
foreach(file IN LISTS device_sources)
  file(READ "${file}" text)
  string(APPEND device_source_paths "    \"${file}\",\n")
  string(APPEND device_source_texts "    R\"source(${text})source\",\n")
endforeach()
configure_file(kernels/cuda/device_sources.hpp.in generated/device_sources.hpp @ONLY)
set_source_files_properties(kernels/cuda/compiler.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/generated" SKIP_UNITY_BUILD_INCLUSION ON)

add_library(shapelane SHARED)
add_library(shapelane::shapelane ALIAS shapelane)
target_include_directories(shapelane
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>" $<INSTALL_INTERFACE:include>)
target_compile_features(shapelane PUBLIC cxx_std_20)
target_link_libraries(shapelane PRIVATE shapelane_objects)
set_target_properties(shapelane PROPERTIES
  SOVERSION "${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}")
if(WIN32)
  # With MSVC, the library and the command would otherwise write the same shapelane.pdb.
  set_target_properties(shapelane PROPERTIES PREFIX lib)
else()
  target_link_options(shapelane
    PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  set_target_properties(shapelane PROPERTIES LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()
