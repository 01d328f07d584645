"""The one thing that DLPack needs of CUDA's driver: waiting for a stream."""

import ctypes
import functools
import sys

from ._errors import Error

DEFAULT_STREAM = 1
"""The legacy default stream, to DLPack and to the driver alike."""


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    if status := getattr(driver(), function)(*arguments):
        raise Error("failed", f"{function} failed with CUDA's error {status}")


def wait_for(stream: int, gpu: int) -> None:
    """Returns once the work that is on `stream` has run. Other threads run meanwhile."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuDeviceGet", ctypes.byref(device), gpu)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuStreamSynchronize", ctypes.c_void_p(stream))
    finally:
        call("cuCtxPopCurrent_v2", ctypes.byref(context))
        call("cuDevicePrimaryCtxRelease_v2", device)
