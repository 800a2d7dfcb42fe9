"""Compares the backend with eager mode on the samples of PyTorch's `op_db`, and prints the shares.

The samples come from the installed PyTorch. Run it as `python tests/pytorch/operator_samples.py`.
"""

import argparse
import collections
import contextlib
import enum
import random
import re
import sys
import warnings

import torch
from comparison import Log
from torch._dynamo import lookup_backend
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

#: Relative to the largest magnitude in a result, or to 1 if that is less.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
#: PyTorch leaves open which index of equal values these give, so they get distinct values.
ANY_OF_TIES = {"topk", "kthvalue", "median"}


class Outcome(enum.Enum):
    QUOREM = "match, wholly in Quorem"
    FALLBACK = "match, with an operator left to PyTorch"
    WRONG = "differ or raise"
    UNCOMPILABLE = "fail in PyTorch's own `aot_eager` backend too, and are not counted"


def name_of(op):
    return ".".join(filter(None, [op.name, op.variant_test_name]))


class Call(torch.nn.Module):
    """An operator as a function of a sample's tensors."""

    def __init__(self, op, sample, is_wide):
        super().__init__()
        self.operator = op.op
        self.leaves, self.structure = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [copy_of(x, is_wide) for x in self.leaves if isinstance(x, torch.Tensor)]

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        results = tree_leaves(self.operator(first, *args, **kwargs))
        # A view that is only returned is left to PyTorch, and would test nothing.
        return [x.clone() if isinstance(x, torch.Tensor) else x for x in results]


def compile_call(call, backend, dynamic):
    """Dynamo takes most of the time, so it is left out where AOTAutograd can trace alone."""
    if not dynamic:
        with contextlib.suppress(Exception):
            return lookup_backend(backend)(call, call.tensors)
    torch.compiler.reset()
    return torch.compile(call, backend=backend, dynamic=dynamic, fullgraph=True)


def run(op, sample, backend=None, dynamic=False, is_wide=False):
    """The results, the operands afterwards, and the gradients of a random sum of the results."""
    call = Call(op, sample, is_wide)
    tensors = call.tensors
    function = compile_call(call, backend, dynamic) if backend else call
    torch.manual_seed(42)  # As a random operator's entry does, where no compiler sees it.
    results = function(*tensors)
    outputs = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    gradients = ()
    if inputs and outputs:
        torch.manual_seed(0)
        weights = [torch.randint(-64, 64, x.shape).div(32).to(x.dtype) for x in outputs]
        gradients = torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return [*results, *tensors, *gradients]


def copy_of(x, is_wide):
    if is_wide and x.is_floating_point():
        return x.detach().double().requires_grad_(x.requires_grad)
    if x.layout != torch.strided:
        return x
    copy = torch.empty(0, dtype=x.dtype).set_(
        x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride()
    )
    return copy.requires_grad_(x.requires_grad)


def compare(found, expected):
    for x, y in zip(found, expected, strict=True):
        if isinstance(y, torch.Tensor | float | complex):
            x, y = torch.as_tensor(x), torch.as_tensor(y)
            real = y.real if y.is_complex() else y
            bound = TOLERANCES.get(real.dtype, 0)
            if bound and y.numel() and y.layout == torch.strided:
                bound *= max(y.detach().abs().nan_to_num(0, 0, 0).max().item(), 1)
            torch.testing.assert_close(x, y, rtol=0, atol=bound, equal_nan=True)
        else:
            assert x == y


def check(op, sample, dynamic=False):
    """The outcome, and a note on it."""
    try:
        expected = run(op, sample)
    except Exception as error:
        return Outcome.UNCOMPILABLE, repr(error)
    try:
        with Log() as log:
            found = run(op, sample, "quorem", dynamic)
        try:
            compare(found, expected)
        except AssertionError:
            # Where digits cancel, eager mode's own error may be what exceeds the tolerance.
            pairs = zip(run(op, sample, is_wide=True), expected, strict=True)
            compare(found, [x.to(y.dtype) if torch.is_tensor(y) else x for x, y in pairs])
    except Exception as error:
        try:
            compare(run(op, sample, "aot_eager", dynamic), expected)
        except Exception:
            return Outcome.UNCOMPILABLE, repr(error)
        return Outcome.WRONG, f"{error!r} for {sample.summary()}"
    return (Outcome.FALLBACK, log.fallbacks[0]) if log.fallbacks else (Outcome.QUOREM, "")


def outcomes(op, dtype, count, seed=0, dynamic=False):
    """Of up to `count` samples, chosen at random. Floats are differentiated too."""
    if dtype not in op.supported_dtypes("cpu") or op.has_nondeterministic_output:
        return []
    if "empty" in op.name:  # Its values are undefined.
        return []
    has_gradient = dtype.is_floating_point and dtype in op.supported_backward_dtypes("cpu")
    with warnings.catch_warnings(action="ignore"):
        torch.manual_seed(seed)
        samples = list(op.sample_inputs_func(op, "cpu", dtype, has_gradient))
        chosen = random.Random(seed).sample(samples, min(count, len(samples)))
        for sample in chosen if op.name in ANY_OF_TIES else ():
            distinct = torch.randperm(sample.input.numel()).view_as(sample.input)
            sample.input = distinct.to(dtype).requires_grad_(has_gradient)
        return [check(op, sample, dynamic) for sample in chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", default=".*", help="a pattern for whole names")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "int64"])
    parser.add_argument("--samples", type=int, default=3, help="for each operator and dtype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dynamic", action="store_true", help="compile with dynamic sizes")
    parser.add_argument("--verbose", action="store_true", help="print each fallback too")
    options = parser.parse_args()
    totals = collections.Counter()
    for op in op_db:
        for dtype in options.dtypes if re.fullmatch(options.operators, name_of(op)) else ():
            found = outcomes(
                op, getattr(torch, dtype), options.samples, options.seed, options.dynamic
            )
            totals.update(outcome for outcome, _ in found)
            for outcome, note in dict.fromkeys(found):
                if outcome is Outcome.WRONG or (options.verbose and note):
                    print(outcome.name, name_of(op), dtype, note[:600], flush=True)
    counted = totals.total() - totals[Outcome.UNCOMPILABLE]
    for outcome in Outcome:
        share = "" if outcome is Outcome.UNCOMPILABLE else f" ({totals[outcome] / counted:.1%})"
        print(f"{totals[outcome]} samples{share} {outcome.value}")
    return 1 if totals[Outcome.WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
