file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shapelane_cli ${sources})
target_link_libraries(shapelane_cli PRIVATE shapelane_baseline shapelane_io shapelane CLI11::CLI11)
set_target_properties(shapelane_cli PROPERTIES OUTPUT_NAME shapelane)
