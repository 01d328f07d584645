# The library needs no other package: it loads ONNX Runtime at run time.
include("${CMAKE_CURRENT_LIST_DIR}/shapelaneTargets.cmake")
