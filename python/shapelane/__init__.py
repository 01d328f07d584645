"""Runs ONNX models with variable input shapes fast, through ONNX Runtime."""

from typing import TYPE_CHECKING

from . import _core, _option_history, _runtime
from ._arrays import DeviceArray
from ._core import Stream
from ._embedder import Embedder, Reranker
from ._errors import Error
from ._generator import Generator
from ._patch import patch_onnxruntime
from ._pending import Pending
from ._providers import Cpu, Cuda, OpenVino, Qnn, TensorRt, TensorRtRtx
from ._report import Report
from ._session import Session
from ._session_options import SessionOptions
from ._signature import TensorInfo
from ._tune import tune

if TYPE_CHECKING:
    from ._inference_session import InferenceSession
else:

    def __getattr__(name: str) -> object:
        # The class derives from ONNX Runtime's, and importing shapelane does not import that.
        if name != "InferenceSession":
            raise AttributeError(f"module 'shapelane' has no attribute {name!r}")
        _runtime.import_onnxruntime()
        from ._inference_session import InferenceSession

        return InferenceSession


_option_history.start_recording()

__version__ = _core.version()

__all__ = [
    "Cpu",
    "Cuda",
    "DeviceArray",
    "Embedder",
    "Error",
    "Generator",
    "InferenceSession",
    "OpenVino",
    "Pending",
    "Qnn",
    "Report",
    "Reranker",
    "Session",
    "SessionOptions",
    "Stream",
    "TensorInfo",
    "TensorRt",
    "TensorRtRtx",
    "patch_onnxruntime",
    "tune",
]
