"""Quantised tensors, against the gguf package."""

import gguf
import numpy as np
import pytest
from block_cases import FORMATS, decode, quantised, random_blocks, sizes
from support import Batch, Counters, assert_matches, keeps_subnormals, normal

import quorem as qm

WRITTEN = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]


def test_every_type_that_the_gguf_package_dequantises_is_a_format():
    assert {kind.name for kind in gguf.quants._type_traits} == {"BF16", *FORMATS}


def test_each_format_decodes_to_the_gguf_packages_values(device):
    with Batch() as batch:
        for format in FORMATS:
            # Scales too are any bits at all: subnormal, infinite or NaN.
            blocks = np.random.default_rng(1).integers(0, 256, (37, 3 * sizes(format)[1]), np.uint8)
            if format == "MXFP4" and not keeps_subnormals(np.float32, device):
                blocks[:, :: sizes(format)[1]] |= 2  # The two smallest scales are subnormal.
            with np.errstate(invalid="ignore", over="ignore"):
                expected = decode(blocks, format)
            x = qm.from_blocks(blocks, format)
            assert (x.format, x.shape, x.dtype) == (format, expected.shape, qm.float32)
            batch.expect(format, x.contiguous(), expected)


@pytest.mark.parametrize("format", ["MXFP4", "NVFP4"])
def test_every_scale_of_one_byte_decodes(format, device):
    blocks = random_blocks(format, 256, sizes(format)[0])
    blocks[:, 0] = np.arange(256)
    with np.errstate(over="ignore"):
        expected = decode(blocks, format)
    # A GPU may flush subnormals, which the two smallest scales of MXFP4 are.
    first = 2 if format == "MXFP4" and not keeps_subnormals(np.float32, device) else 0
    assert_matches(qm.from_blocks(blocks, format).numpy()[first:], expected[first:])


def test_every_point_of_each_grid_decodes():
    for format in ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "TQ1_0"):
        # There are 25 draws or more for each point, so all are drawn.
        x, values = quantised(format, 1600, 256)
        assert np.array_equal(x.numpy(), values), format


@pytest.mark.parametrize("format", ["Q5_0", "Q4_K", "IQ2_XS"])
def test_ordinary_ops_take_quantised_tensors(format, device):
    w, values = quantised(format, 5, 512)
    rows = np.array([[4, 0], [-2, 4]])
    with Batch() as batch:
        batch.expect("rows", w[rows], values[rows])
        batch.expect("strides", w[::-2, 3::41].T, values[::-2, 3::41].T)
        batch.expect(
            "padding", w[:, -9:].pad([(1, 1), (0, 2)]), np.pad(values[:, -9:], [(1, 1), (0, 2)])
        )
        batch.expect("maximum", qm.max(w, axis=0), values.max(axis=0))
        # As many elements as there are bytes, which must not pass for those bytes.
        count = qm.to_blocks(w).size
        batch.expect("start", w.reshape(-1)[:count], values.reshape(-1)[:count])


def test_blocks_may_be_a_view_or_empty():
    blocks = random_blocks("Q4_1", 4, 64)
    part = qm.from_blocks(qm.asarray(blocks)[::-2, 20:], "Q4_1")
    assert_matches(part, decode(blocks, "Q4_1")[::-2, 32:])
    assert qm.from_blocks(blocks[:0], "Q4_1").numpy().shape == (0, 64)
    assert qm.quantize(qm.zeros((3, 0)), "Q8_0").numpy().shape == (3, 0)


def test_quantize_gives_the_gguf_packages_bytes(device):
    x = normal(7, 96) * np.logspace(-6, 3, 7, dtype=np.float32)[:, None]
    x[0, :32] = 0
    x[1, :32] = np.r_[127, 0.49999997, np.arange(-15, 15) + 0.5]
    x[2, :32] = np.r_[1, -8, 8, np.arange(29) / 4]
    x[3, :32] = 3
    with Batch() as batch:
        for format in WRITTEN:
            expected = gguf.quantize(x, gguf.GGMLQuantizationType[format])
            batch.expect(format, qm.to_blocks(qm.quantize(x, format)), expected)


def test_quantize_does_not_hide_a_nan():
    x = normal(2, 32)
    x[1, 7] = np.nan
    assert np.isnan(qm.quantize(x, "Q8_0").numpy()).all(axis=1).tolist() == [False, True]


def test_a_tensor_stays_packed():
    w, values = quantised("Q6_K", 64, 256)
    w = w.named("row column")
    counters = Counters()
    assert w.realize().is_realized
    assert counters.kernel_launches == 0
    assert_matches(w, values)
    assert "format='Q6_K'" in repr(w)
    moved = w.to_device("vulkan")
    assert (w.format, moved.format, moved.names) == ("Q6_K", "Q6_K", w.names)
    assert_matches(qm.to_blocks(moved), random_blocks("Q6_K", 64, 256))
    assert qm.quantize(w, "Q8_0").names == w.names
    assert [w.T.format, w.contiguous().format, (w + 1).format] == [None] * 3


def test_jit_takes_captures_and_returns_quantised_tensors(device):
    captured, captured_values = quantised("Q8_0", 3, 32)
    function = qm.jit(lambda w: (w + captured, w))
    for format in "Q4_0", "Q4_1", "Q4_0":
        w, values = quantised(format, 3, 32)
        total, same = function(w)
        assert (w.format, same.format, total.format) == (format, format, None)
        assert_matches(total, values + captured_values)
        assert_matches(same, values)
    assert_matches(function(qm.asarray(values))[0], values + captured_values)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: qm.from_blocks(qm.zeros(84, qm.uint8), "Q9_K"), qm.DTypeError, "'Q9_K' is not a"),
        (lambda: qm.from_blocks(qm.zeros(35, qm.uint8), "Q8_0"), qm.ShapeError, "is 34 bytes"),
        (lambda: qm.from_blocks(qm.zeros(34), "Q8_0"), qm.DTypeError, "uint8, not float32"),
        (
            lambda: qm.quantize(qm.zeros((32, 33)), "Q8_0"),
            qm.ShapeError,
            r"32 elements.*\(32, 33\)",
        ),
        (lambda: qm.quantize(qm.zeros(()), "Q8_0"), qm.ShapeError, "32 elements"),
        (lambda: qm.quantize(qm.zeros(256), "Q4_K"), qm.DTypeError, "Q4_K can be read but not"),
        (lambda: qm.quantize(qm.arange(32), "Q8_0"), qm.DTypeError, "floats, not int64"),
        (lambda: qm.quantize(qm.zeros(32), qm.int8), TypeError, "a format's name"),
        (lambda: qm.to_blocks(qm.zeros(32)), qm.DTypeError, "no block format"),
    ],
)
def test_mistakes_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call()
