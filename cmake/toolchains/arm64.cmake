# Linux Arm64 from Debian or Ubuntu: g++-aarch64-linux-gnu, and qemu-user to run it.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# QEMU 7 shows a program the host's /proc/cpuinfo, on which ONNX Runtime (1.32) crashes. So it gets
# a root folder with the toolchain's libraries and a description of the processor that it emulates.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR last_core "${cores} - 1")
file(WRITE "${CMAKE_BINARY_DIR}/qemu/proc/cpuinfo" "")
foreach(core RANGE ${last_core})
  file(APPEND "${CMAKE_BINARY_DIR}/qemu/proc/cpuinfo"
    "processor\t: ${core}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n")
endforeach()
file(CREATE_LINK /usr/aarch64-linux-gnu/lib "${CMAKE_BINARY_DIR}/qemu/lib" SYMBOLIC)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a72 -L "${CMAKE_BINARY_DIR}/qemu")

list(APPEND CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
foreach(kind IN ITEMS INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
