find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(shapelane_python NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(shapelane_python PRIVATE shapelane shapelane_support Python::NumPy)
target_compile_options(nanobind-static PRIVATE -w)
# GCC 12 takes an empty std::optional<std::vector> in nanobind's setters for uninitialised memory.
target_compile_options(shapelane_python PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

set(package "${CMAKE_CURRENT_BINARY_DIR}/shapelane")
set_target_properties(shapelane_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")

set(keyword_types "${package}/_session_options.py")
add_custom_command(OUTPUT "${keyword_types}"
  COMMAND "${Python_EXECUTABLE}" generate_session_options.py "${keyword_types}"
  DEPENDS generate_session_options.py ../include/shapelane/options.hpp
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM)
add_custom_target(shapelane_python_types DEPENDS "${keyword_types}")
add_dependencies(shapelane_python shapelane_python_types)

if(SKBUILD)
  # The package's folder is the prefix, so the library and the command keep their usual layout.
  install(TARGETS shapelane_python LIBRARY DESTINATION . COMPONENT python)
  install(FILES "${keyword_types}" DESTINATION . COMPONENT python)
else()
  # With this folder on PYTHONPATH, the build tree serves as the package.
  file(MAKE_DIRECTORY "${package}")
  file(GLOB modules CONFIGURE_DEPENDS shapelane/*.py*)
  foreach(file IN LISTS modules ITEMS "${PROJECT_BINARY_DIR}/bin")
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
  endforeach()
endif()
