import logging

import torch
from torch.utils._pytree import tree_leaves


class Log(logging.Handler):
    """What the backend logs within a `with` block."""

    def __enter__(self):
        self.fallbacks, self.traces = [], []
        logging.getLogger("quorem.torch").setLevel(logging.DEBUG)
        logging.getLogger("quorem.torch").addHandler(self)
        return self

    def __exit__(self, *error):
        logging.getLogger("quorem.torch").removeHandler(self)

    def emit(self, record):
        kinds = {logging.WARNING: self.fallbacks, logging.DEBUG: self.traces}
        kinds.get(record.levelno, []).append(record.getMessage())


def compiled(function, **options):
    return torch.compile(function, backend="quorem", **options)


def assert_close(found, expected, tolerance=1e-4):
    """Relative to the largest magnitude in each tensor. Integers must be equal."""
    for x, y in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        if not isinstance(y, torch.Tensor):
            assert x == y
            continue
        is_inexact = (y.is_floating_point() or y.is_complex()) and y.numel()
        bound = tolerance * y.detach().abs().nan_to_num(0, 0).max().item() if is_inexact else 0
        torch.testing.assert_close(x, y, rtol=0, atol=bound, equal_nan=True)


def assert_as_eager(function, *calls, **options):
    """Compiles the function once, and compares it on each tuple of arguments."""
    fast = compiled(function, **options)
    for arguments in calls:
        assert_close(fast(*arguments), function(*arguments))


def losses_of_training(model, forward, batches, optimizer):
    """`forward` gives the loss of a batch."""
    torch.manual_seed(1)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = forward(model, batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
