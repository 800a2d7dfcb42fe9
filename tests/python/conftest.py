"""Runs a test on each device. Vulkan runs under the validation layers, and must be there."""

import os
import signal

import pytest

import quorem as qm
from quorem import _core

os.environ.setdefault("QUOREM_VULKAN", "validate")
# What is fused depends on the threads that need work, and tests count kernels and bytes.
os.environ.setdefault("QUOREM_THREADS", "2")
# A shell starts a background job with SIGINT ignored, and its children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["cpu", "vulkan"])
def device(request):
    """The default device, for the length of the test."""
    before = qm.Device()
    _core._set_default_device(request.param)
    yield request.param
    _core._set_default_device(before)
