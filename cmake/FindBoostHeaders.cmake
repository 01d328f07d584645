# Only header-only parts of Boost are used, and packages of the headers have no package file.
set(BoostHeaders_VERSION "")
find_path(BoostHeaders_DIRECTORY boost/beast/version.hpp NO_CACHE)
if(BoostHeaders_DIRECTORY)
  file(STRINGS "${BoostHeaders_DIRECTORY}/boost/version.hpp" line REGEX "^#define BOOST_LIB_VERSION")
  string(REGEX REPLACE ".*\"([0-9]+)_([0-9]+).*" "\\1.\\2" BoostHeaders_VERSION "${line}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(BoostHeaders REQUIRED_VARS BoostHeaders_DIRECTORY
                                  VERSION_VAR BoostHeaders_VERSION)
if(BoostHeaders_FOUND AND NOT TARGET BoostHeaders::headers)
  add_library(BoostHeaders::headers INTERFACE IMPORTED)
  target_include_directories(BoostHeaders::headers INTERFACE "${BoostHeaders_DIRECTORY}")
  target_link_libraries(BoostHeaders::headers INTERFACE "$<$<PLATFORM_ID:Windows>:ws2_32;mswsock>")
endif()
unset(BoostHeaders_DIRECTORY)
