# The server behind `shapelane serve`.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(shapelane_serve STATIC ${sources})
target_include_directories(shapelane_serve PUBLIC ..)
target_link_libraries(shapelane_serve PUBLIC shapelane shapelane_support
                                      PRIVATE BoostHeaders::headers)
