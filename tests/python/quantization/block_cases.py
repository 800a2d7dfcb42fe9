"""Random blocks, and products of them. As a program, checks products with the settings in force."""

import sys

import gguf
import numpy as np
from support import normal

import quorem as qm

# Where each format keeps its float16s.
HALVES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "TQ2_0": [64],
    "MXFP4": [],
    "NVFP4": [],
    "TQ1_0": [52],
    "IQ1_S": [0],
    "IQ1_M": [],
    "IQ2_XXS": [0],
    "IQ2_XS": [0],
    "IQ2_S": [0],
    "IQ3_XXS": [0],
    "IQ3_S": [0],
}
FORMATS = list(HALVES)


def sizes(format):
    """The elements and the bytes of a block."""
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format]]


def decode(blocks, format):
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType[format])


def rounded(x):
    """The values of `x` in Q8_0."""
    return decode(gguf.quantize(x, gguf.GGMLQuantizationType.Q8_0), "Q8_0")


def random_blocks(format, *shape, fill=None):
    """The bytes of a tensor of `shape`, with finite scales. Any other byte is random, or `fill`."""
    size, length = sizes(format)
    random = np.random.default_rng([FORMATS.index(format), *shape])
    blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // size, length), np.uint8)
    if fill is not None:
        blocks[:] = fill
    for byte in HALVES[format]:
        halves = random.standard_normal((*blocks.shape[:-1], 1)).astype(np.float16)
        blocks[..., byte : byte + 2] = halves.view(np.uint8)
    if format == "IQ1_M":  # This byte begins with the sign and the top of the float16's exponent.
        blocks[..., 55] = blocks[..., 55] & 0x8F | 0x30
    if format == "MXFP4":
        blocks[..., 0] = random.integers(120, 130, blocks.shape[:-1])
    if format == "NVFP4" and fill is not None:
        blocks[..., :4] = random.integers(1, 127, (*blocks.shape[:-1], 4))
    return blocks.reshape(*shape[:-1], shape[-1] // size * length)


def quantised(format, *shape, fill=None):
    """A tensor, and the gguf package's values for it."""
    blocks = random_blocks(format, *shape, fill=fill)
    return qm.from_blocks(blocks, format), decode(blocks, format)


def assert_product(found, left, right, label=""):
    """`left @ right.T`, to a few roundings of the terms' sizes."""
    left, right = left.astype(np.float64), right.astype(np.float64).swapaxes(-1, -2)
    found, expected = np.asarray(found), left @ right
    assert (found.shape, found.dtype) == (expected.shape, np.float32), label
    # Where every term is zero, so must the result be.
    error = np.max(abs(found - expected) / np.maximum(abs(left) @ abs(right), 1e-300))
    assert error < 5e-7, (label, error)


def check_products(formats, float_formats=()):
    """One token and several, as bytes and as floats, by rows that end within a register."""
    cases = []
    for format in formats:
        depth = 3 * sizes(format)[0]
        weights, values = quantised(format, 67, depth)
        others = [quantised("Q8_0", 1, depth), quantised("Q8_0", 5, depth)]
        if format in float_formats:
            others.append((normal(3, depth),) * 2)
        for x, plain in others:
            cases.append((f"{format} by {plain.shape}", qm.asarray(x) @ weights.T, plain, values))
        # The largest products there are, which an int16 must not be left to hold too many of.
        x, plain = quantised("Q8_0", 5, depth, fill=0x80)
        for fill in 0xFF, 0x80, 0x7F:
            weights, values = quantised(format, 67, depth, fill=fill)
            cases.append((f"{format} of {fill:#x}", x @ weights.T, plain, values))
    products = [product for _, product, _, _ in cases]
    kinds = {kernel.name.rsplit("_", 1)[0] for kernel in qm.plan(*products).kernels}
    assert "block_product" in kinds
    assert qm.Device().name != "cpu" or kinds == {"activations", "block_product"}, kinds
    qm.realize(*products)
    for label, product, left, right in cases:
        assert_product(product, left, right, label)
    return len(cases)


if __name__ == "__main__":
    print(check_products(sys.argv[1:]), "products match")
