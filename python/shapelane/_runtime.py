"""Finds the installed wheel's ONNX Runtime, for this process and for the command."""

import functools
import importlib.util
import logging
import os
from pathlib import Path

from . import _core
from ._errors import Error

logger = logging.getLogger("shapelane")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_core.attach)


def wheel_library() -> Path | None:
    """The wheel's ONNX Runtime as a library of its own."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent / "capi"
    return next(folder.glob("libonnxruntime.so*"), None) or next(
        folder.glob("onnxruntime.dll"), None
    )


@functools.cache
def load() -> None:
    """Has the library share `onnxruntime`'s own runtime; src/shared_runtime.cpp says how."""
    if os.environ.get("SHAPELANE_RUNTIME"):
        return
    try:
        import onnxruntime
    except ImportError as error:
        raise Error(
            "unavailable",
            f"cannot load ONNX Runtime: {error}\n"
            "  pip install 'shapelane[cpu]', or a vendor's extra such as 'shapelane[cuda]'",
        ) from error
    # Built-in OpenVINO gives its reasons only to the log of whoever started the runtime. So it
    # gets the second copy, with which it works beside the first (seen in 1.24.1).
    library = wheel_library()
    if library and "OpenVINOExecutionProvider" in onnxruntime.get_available_providers():
        _core.load_runtime(library)
        return
    onnxruntime.SessionOptions().register_custom_ops_library(_core.__file__)
    _core.load_runtime(_core.__file__)
