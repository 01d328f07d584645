add_plugin(recording_plugin recording_plugin.cpp)

# A program of its own, as a process can hold either this plugin or NVIDIA's.
add_executable(tensorrt_plugin_tests plugin_test.cpp ../helpers.cpp)
add_dependencies(tensorrt_plugin_tests recording_plugin)
target_include_directories(tensorrt_plugin_tests PRIVATE ..)
target_compile_definitions(tensorrt_plugin_tests
  PRIVATE PLUGIN_FILE="$<TARGET_FILE_NAME:recording_plugin>")
target_link_libraries(tensorrt_plugin_tests
  PRIVATE shapelane_objects GTest::gmock GTest::gtest_main)
add_test(NAME tensorrt_plugin COMMAND tensorrt_plugin_tests)

add_executable(profile_judge profile_judge.cpp)
target_link_libraries(profile_judge PRIVATE shapelane nlohmann_json::nlohmann_json)

set_source_files_properties(recording_plugin.cpp plugin_test.cpp ../helpers.cpp profile_judge.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
