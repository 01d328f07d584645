# Compiles many files as one, so that the templates they share are instantiated once. Files that are
# compiled together must not repeat each other's private names. `make unit` compiles each file
# alone, and so shows that none leans on another's includes.

# Compiles the files of `target` as one. Each further argument is a regular expression, and the files
# whose paths match it form a group of their own, which another core can compile.
function(shapelane_unite target)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  foreach(file IN LISTS sources)
    set(group main)
    foreach(pattern IN LISTS ARGN)
      if(file MATCHES "^(${pattern})/")
        string(REGEX MATCH "[a-z]+" group "${pattern}")
      endif()
    endforeach()
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY "${home}")
    set_source_files_properties("${file}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # This warning would take one file's private names for a header's.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

shapelane_unite(shapelane_objects generate graph "providers|kernels" "session|compare|packing|scheduler|verify")
# base/ is apart, because programs that do not link the library can still use it.
shapelane_unite(shapelane_support base)
foreach(name IN ITEMS baseline bench cli console devices io python quantize requests run serve tests tune)
  shapelane_unite(shapelane_${name})
endforeach()
shapelane_unite(fake_cuda)
shapelane_unite(fake_cuda_tests)
shapelane_unite(races_tests)
