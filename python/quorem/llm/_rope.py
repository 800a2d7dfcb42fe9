"""RoPE's frequencies, and the ways to scale them for a longer context."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

import quorem as qm
from quorem.llm._fields import Fields

_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]
    interleaved: bool
    #: What the rotated features are multiplied by.
    magnitude: float = 1.0
    #: LongRoPE's frequencies for every token of a text that is longer than `short_context`.
    long_frequencies: tuple[float, ...] = ()
    short_context: int = 0

    def divided(self, divisors: _Floats | float) -> "Rope":
        return replace(self, frequencies=tuple(np.divide(self.frequencies, divisors).tolist()))

    def blended(self, factor: float, shares: _Floats) -> "Rope":
        """Each frequency goes its share of the way to being divided by `factor`."""
        return self.divided(1 / (1 - shares + shares / factor))


def plain(fields: Fields, rotated: int, d_head: int, base: float, interleaved: bool) -> Rope:
    if rotated % 2 or not 0 < rotated <= min(d_head, 2**16) or not 0 < base < math.inf:
        raise qm.FormatError(
            f"{fields.file}: cannot rotate heads of {d_head} features, {rotated} of them with the "
            f"base {base}; that number must be even and fit a head, and the base be positive"
        )
    return Rope(tuple((base ** (-np.arange(0, rotated, 2) / rotated)).tolist()), interleaved)


def stretched(context: int, factor: float) -> int:
    """The context length once positions are divided by `factor`."""
    return int(min(context * max(factor, 1), 2**31 - 1))


def llama3(rope: Rope, fields: Fields, original: int) -> Rope:
    """Divides low frequencies by the factor, keeps high ones, and blends between."""
    limits = [fields.get("low_freq_factor", float), fields.get("high_freq_factor", float)]
    if not 0 < limits[0] <= limits[1]:
        raise fields.error("low_freq_factor", "it must be above 0, and at most high_freq_factor")
    turns = np.multiply(rope.frequencies, original / (2 * math.pi))
    return rope.blended(fields.positive("factor"), np.interp(turns, limits, [1, 0]))


def yarn_magnitude(factor: float, slope: float = 1) -> float:
    return 1 + 0.1 * slope * math.log(max(factor, 1))


def yarn(
    rope: Rope, fields: Fields, prefix: str, base: float, factor: float, original: int
) -> Rope:
    """YaRN's blend, by the number of a pair. The keys of its options start with `prefix`."""
    pairs = len(rope.frequencies)
    if base == 1:
        raise qm.FormatError(f"{fields.file}: YaRN needs a base other than 1")

    def pair_that_turns(key: str, default: float) -> float:
        turns = fields.positive(prefix + key) if fields.raw(prefix + key) else default
        return pairs * math.log(original / (turns * 2 * math.pi), base)

    low, high = pair_that_turns("beta_fast", 32), pair_that_turns("beta_slow", 1)
    if fields.get(f"{prefix}truncate", bool, True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    return rope.blended(factor, np.clip((np.arange(pairs) - low) / (high - low or 1e-3), 0, 1))


def long_rope(rope: Rope, short: _Floats, long: _Floats, original: int) -> Rope:
    later = rope.divided(long).frequencies
    return replace(rope.divided(short), long_frequencies=later, short_context=original)
