"""What this process holds."""

import dataclasses
import os
from pathlib import Path
from typing import Self


@dataclasses.dataclass(frozen=True)
class Footprint:
    resident_bytes: int
    descriptors: int
    mappings: int
    #: Of kernels.
    libraries: int
    cache_bytes: int

    @classmethod
    def now(cls) -> Self:
        own, cache = Path("/proc/self"), Path(os.environ["QUOREM_CACHE_DIR"])
        mappings = (own / "maps").read_text().splitlines()
        return cls(
            int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
            len(list((own / "fd").iterdir())),
            len(mappings),
            len({line.split()[4] for line in mappings if "quorem-kernels" in line}),  # By inode.
            sum(entry.stat().st_size for entry in cache.rglob("*.so")),
        )

    def __str__(self) -> str:
        return (
            f"{self.resident_bytes >> 20} MiB, {self.descriptors} descriptors, "
            f"{self.mappings} mappings, {self.cache_bytes / 2**20:.1f} MiB on disk"
        )
