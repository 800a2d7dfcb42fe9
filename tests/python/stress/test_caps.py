"""The caps stop what they are meant to, so a capped test can fail."""

import pytest
from caps import GIB, capped, run_capped


@capped()
def fails(message):
    raise ValueError(message)


def test_a_failure_in_the_other_process_is_reported():
    with pytest.raises(AssertionError, match="ValueError: it's 3"):
        fails(message="it's 3")


@pytest.mark.parametrize(
    ("source", "report"),
    [
        (f"bytearray({GIB})", "MemoryError"),
        ("while True: pass", "status -(9|24)"),
        ("import os; os.abort()", "status -6"),
    ],
)
def test_a_process_that_passes_a_cap_or_dies_fails(source, report):
    with pytest.raises(AssertionError, match=report):
        run_capped(source, memory=GIB // 2, seconds=1)
