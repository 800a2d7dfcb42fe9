"""`quorem cache`."""

import argparse
import os
import sys
from collections.abc import Sequence

from quorem import _core


def describe(usage: tuple[int, int]) -> str:
    entries, size = usage
    return f"{entries:,} {'entry' if entries == 1 else 'entries'} ({size / 2**20:.1f} MiB)"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="quorem cache",
        description="Shows or clears the cache of compiled kernels, which QUOREM_CACHE_DIR names.",
    )
    parser.add_argument(
        "action",
        nargs="?",
        choices=["info", "clear"],
        default="info",
        help="`clear` removes the entries, and no other file (default: %(default)s)",
    )
    action = parser.parse_args(arguments).action
    folder = _core._cache_folder()
    if not folder:
        print(f"No kernels are kept: {_core._cache_obstacle()}")
    elif action == "info":
        print(f"{folder}: {describe(_core._cache_usage())}")
        if os.path.lexists(folder) and (obstacle := _core._cache_obstacle()):
            print(f"No new kernels are kept: {obstacle}")
    else:
        print(f"Removed {describe(_core._clear_cache())} from {folder}")
        if (left := _core._cache_usage())[0]:
            print(
                f"quorem cache: {describe(left)} left; either the folder is read-only, "
                "or another program is filling it",
                file=sys.stderr,
            )
            return 1
    return 0
