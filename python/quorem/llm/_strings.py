"""A compact string table for vocabularies. A list and a dict take several times the memory."""

import bisect
import itertools
import zlib
from array import array
from collections.abc import Iterable, Iterator

import numpy as np


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Strings:
    """Strings in one buffer, found by position or by a binary search of their CRC-32 hashes."""

    def __init__(self, strings: Iterable[str]) -> None:
        encoded = list(map(_encoded, strings))
        self._text = b"".join(encoded)
        self._starts = array("Q", itertools.accumulate(map(len, encoded), initial=0))
        hashes = np.fromiter(map(zlib.crc32, encoded), np.uintc, len(encoded))
        order = np.argsort(hashes, kind="stable")
        self._hashes = array("I", hashes[order].tobytes())
        self._positions = array("I", order.astype(np.uintc).tobytes())

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: int) -> str:
        return self._bytes_at(position).decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def find(self, text: str) -> int | None:
        """The last position of `text`, if it has one."""
        encoded = _encoded(text)
        wanted = zlib.crc32(encoded)
        slot = bisect.bisect_right(self._hashes, wanted) - 1
        while slot >= 0 and self._hashes[slot] == wanted:
            if self._bytes_at(self._positions[slot]) == encoded:
                return self._positions[slot]
            slot -= 1
        return None

    def _bytes_at(self, position: int) -> bytes:
        return self._text[self._starts[position] : self._starts[position + 1]]
