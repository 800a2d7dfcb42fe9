import pytest
import torch
from comparison import Log


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def log(request):
    """A test fails if nothing ran in Quorem, or if anything fell back and it is not so marked."""
    with Log() as log:
        yield log
    if not request.node.get_closest_marker("falls_back"):
        assert log.fallbacks == []
        assert log.traces


def pytest_configure(config):
    config.addinivalue_line("markers", "falls_back: need not run wholly in Quorem")
