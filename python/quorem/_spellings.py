"""Each thing has one name here. NumPy's and PyTorch's other names raise an error that gives it."""

import sys
from typing import NoReturn

_RENAMED = {
    "abs": "absolute fabs",
    "array_split": "chunk tensor_split",
    "asarray": "array as_tensor ascontiguousarray from_numpy tensor",
    "bitwise_invert": "bitwise_not invert",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
    "bool": "bool_",
    "clip": "clamp",
    "concat": "append cat concatenate",
    "divide": "div true_divide",
    "expand_dims": "unsqueeze",
    "eye": "identity",
    "float16": "half",
    "float64": "double",
    "int64": "long",
    "matmul": "bmm mm",
    "max": "amax",
    "mean": "average",
    "min": "amin",
    "moveaxis": "movedim",
    "multiply": "mul",
    "negative": "neg",
    "permute_dims": "permute transpose",
    "pow": "exp2 power",
    "quantile": "percentile",
    "random.normal": "randn",
    "random.uniform": "rand",
    "remainder": "mod",
    "repeat": "repeat_interleave",
    "round": "around rint",
    "scatter_add": "index_add",
    "searchsorted": "bucketize digitize",
    "sliding_window_view": "unfold",
    "subtract": "sub",
    "take": "index_select",
    "take_along_axis": "gather take_along_dim",
    "Tensor": "ndarray",
    "unique_values": "unique",
    "unstack": "unbind",
    "vector_norm": "norm",
    "where": "masked_fill",
} | {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}

_FUNCTIONS = {name: f"quorem.{ours}" for ours, names in _RENAMED.items() for name in names.split()}

_METHODS = {
    "backward": "quorem.grad",
    "clamp": "x.clip",
    "clone": "x.copy",
    "cpu": "x.to_device",
    "cuda": "x.to_device",
    "detach": "quorem.stop_gradient",
    "dim": "x.ndim",
    "double": "x.astype",
    "float": "x.astype",
    "half": "x.astype",
    "long": "x.astype",
    "numel": "x.size",
    "requires_grad_": "quorem.grad",
    "t": "x.T",
    "to": "x.astype or x.to_device",
    "type_as": "x.astype",
    "view": "x.reshape",
}


def _advice(name: str) -> str:
    package = sys.modules["quorem"]
    if name in _FUNCTIONS:
        return f"; use {_FUNCTIONS[name]}"
    for module in (package, vars(package).get("nn")):
        if module and name in vars(module).get("__all__", ()):
            return f"; use {module.__name__}.{name}"
    return ""


def missing(name: str) -> NoReturn:
    """The package's `__getattr__`."""
    raise AttributeError(f"module 'quorem' has no attribute {name!r}{_advice(name)}")


def missing_method(_tensor: object, name: str) -> NoReturn:
    """`Tensor.__getattr__`."""
    advice = f"; use {_METHODS[name]}" if name in _METHODS else _advice(name)
    raise AttributeError(f"'Tensor' object has no attribute {name!r}{advice}")
