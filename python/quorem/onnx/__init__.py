"""ONNX models, run on Quorem's public ops. See docs/onnx.md."""

from quorem.onnx._errors import UnsupportedError
from quorem.onnx._model import Model, NodeArg, load
from quorem.onnx._session import InferenceSession

__all__ = ["InferenceSession", "Model", "NodeArg", "UnsupportedError", "load"]
