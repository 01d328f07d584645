# A user's project. test_package.py copies it out of the checkout, and puts programs beside it.
cmake_minimum_required(VERSION 3.22)
project(application CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(shapelane GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}")
  FetchContent_MakeAvailable(shapelane)
else()
  find_package(shapelane 0.1 REQUIRED)
endif()

file(GLOB sources *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE shapelane::shapelane)
endforeach()

# One of the manual's examples has an Ort::Session of its own.
if(TARGET manual)
  find_path(ORT_HEADERS onnxruntime_cxx_api.h REQUIRED HINTS "${DOWNLOADS}/include"
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  target_include_directories(manual SYSTEM PRIVATE "${ORT_HEADERS}")
  target_compile_definitions(manual PRIVATE ORT_API_MANUAL_INIT)
endif()
