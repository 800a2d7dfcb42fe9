"""The errors that are particular to ONNX models."""


class UnsupportedError(NotImplementedError):
    """A valid ONNX model that needs operators, attributes or types which Quorem lacks."""

    __module__ = "quorem.onnx"


class NoValueError(RuntimeError):
    """A shape or a branch needs the values of a tensor that is being traced."""
