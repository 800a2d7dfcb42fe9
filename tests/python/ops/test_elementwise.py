import itertools
import operator

import ml_dtypes
import numpy as np
import pytest
import reference
from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    Batch,
    assert_matches,
    floor_divide,
    keeps_subnormals,
    numbered,
)

import quorem as qm

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def awkward_values(dtype):
    if dtype == np.bool:
        return np.array([False, True, True, False, True])
    if dtype in INTEGERS:
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [0, 1, 2, 3, 7, 100, bits - 1, bits, high - 1, high, low, low + 1, -1, -2, -7, -99]
        return np.array([value for value in values if value >= low], dtype)
    limits = ml_dtypes.finfo(dtype)
    least = limits.smallest_subnormal if keeps_subnormals(dtype, qm.Device()) else limits.tiny
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 7, 8, 1000, np.inf, limits.max, least]
    return np.array([*map(float, sizes), *(-float(size) for size in sizes), np.nan]).astype(dtype)


def in_float32_if_half(function, *arrays):
    """NumPy's own way with float16, for bfloat16 too."""
    dtype = arrays[0].dtype
    if dtype not in FLOATS or dtype.itemsize > 2:
        return function(*arrays)
    result = function(*(array.astype(np.float32) for array in arrays))
    return result if result.dtype == np.bool else result.astype(dtype)


FUNCTIONS = {name: getattr(np, name) for name in ("exp", "expm1", "sin", "cos", "tanh", "sqrt")}
FUNCTIONS |= {name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "reciprocal")}
FUNCTIONS |= {name: getattr(np, name) for name in ("tan", "asin", "acos", "atan", "sinh", "cosh")}
FUNCTIONS |= {name: getattr(np, name) for name in ("asinh", "acosh", "atanh")}
FUNCTIONS |= {"erf": reference.erf, "rsqrt": lambda x: 1 / np.sqrt(x)}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_unary_functions(dtype):
    x = awkward_values(dtype)
    names = ["abs", "isnan", "isinf", "isfinite", "logical_not", "signbit"]
    if dtype != np.bool:
        names += ["negative", "positive", "sign", "square", "floor", "ceil", "trunc", "round"]
    if dtype not in FLOATS:
        names += ["bitwise_invert"]
    with Batch() as batch:
        for name in names:
            is_whole = dtype in INTEGERS and name in ("floor", "ceil", "trunc")
            expected = x if is_whole else in_float32_if_half(getattr(np, name), x)
            batch.expect(name, getattr(qm, name)(x), expected)


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype(np.int16)], ids=str)
def test_mathematical_functions(dtype):
    x = awkward_values(dtype)
    result = dtype if dtype in FLOATS else np.float32
    with Batch() as batch:
        for name, function in FUNCTIONS.items():
            expected = function(x.astype(np.float64)).astype(result)
            batch.expect(name, getattr(qm, name)(x), expected, ulps=4 if x.itemsize > 2 else 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_of_exact_powers_are_whole(dtype):
    exponents = np.arange(-100, 100).astype(dtype)
    with Batch() as batch:
        batch.expect("log2", qm.log2(2**exponents), exponents)
        batch.expect("log10", qm.log10((10 ** np.arange(11)).astype(dtype)), exponents[100:111])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_binary_functions(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[awkward_values(dtype)] * 2))
    names = ["add", "multiply", "floor_divide", "remainder", "maximum", "minimum"]
    names += ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
    names += ["logical_and", "logical_or", "logical_xor", *["subtract"] * (dtype != np.bool)]
    if dtype in FLOATS:
        names += ["divide", "copysign"]
    else:
        names += [f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift")]
    with Batch() as batch:
        for name in names:
            theirs = floor_divide if name == "floor_divide" else getattr(np, name)
            batch.expect(name, getattr(qm, name)(x, y), in_float32_if_half(theirs, x, y))
        batch.expect("where", qm.where(x < y, x, y), np.where(x < y, x, y))
        if dtype in FLOATS:
            for name in ("pow", "atan2", "hypot", "logaddexp"):
                # NumPy's logaddexp cancels, so its float64 is no truth for float64.
                wide = np.longdouble if name == "logaddexp" else np.float64
                precise = getattr(np, name)(x.astype(wide), y.astype(wide))
                batch.expect(name, getattr(qm, name)(x, y), precise.astype(dtype), ulps=4)
            batch.expect("nextafter", qm.nextafter(x, y), np.nextafter(x, y))
        else:
            batch.expect("pow", qm.pow(x[y >= 0], y[y >= 0]), np.pow(x[y >= 0], y[y >= 0]))
            batch.expect("divide", qm.divide(x, y), x.astype(np.float32) / y.astype(np.float32))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint32"])
def test_a_widened_integer_compares_with_constants(dtype):
    """Mesa gets this wrong for int32 when it can see the conversion."""
    x = awkward_values(np.dtype(dtype))
    with Batch() as batch:
        for comparison in ("< 0", ">= -2", "> 1", "== -1"):
            batch.same(f"x.astype(xp.int64) {comparison}", x=x)


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    values = [0 if v != v else int(min(max(v, limits.min), limits.max)) for v in map(float, x)]
    return np.array(values, dtype)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    x = awkward_values(source)
    with Batch() as batch:
        for dtype in DTYPES:
            if source in FLOATS:
                wide = x.astype(np.float64)
                expected = saturated(wide, dtype) if dtype in INTEGERS else wide.astype(dtype)
            else:
                expected = x.astype(dtype)
            batch.expect(dtype, qm.astype(x, dtype), expected)


def test_bitcast():
    x = numbered(19)
    with Batch() as batch:
        batch.expect("to integers", qm.bitcast(-x, qm.int32), (-x).view(np.int32))
        batch.expect("to floats", qm.bitcast(x.view(np.uint32), qm.float32), x)


def test_signed_zeros():
    x = np.array([0.0, -0.0, 3.0, -3.0], np.float32)
    texts = ["-x", "x * 0", "x + 0", "x - 0.0", "x + -0.0", "0 - x", "abs(x)", "x % 3", "x % -3"]
    with Batch() as batch:
        for text in [*texts, "x // 5", "xp.sign(x)", "xp.round(x / 9)", "xp.ceil(x / 9)"]:
            batch.same(f"1 / ({text})", x=x)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_operators_with_tensors_numbers_and_arrays(dtype):
    x, y = numbered(3, 1, dtype=dtype), numbered(4, dtype=dtype)
    symbols = ["+", "-", "*", "//", "%", "==", "!=", "<", "<=", ">", ">="]
    symbols += ["/"] if dtype is np.float32 else ["&", "|", "^", "<<", ">>", "**"]
    with Batch() as batch:
        for symbol in symbols:
            for form in ("x {} y", "x {} 3", "3 {} y", f"np.ones(4, np.{dtype.__name__}) {{}} x"):
                batch.same(form.format(symbol), x=x, y=y)
        for text in ("-x", "+x", "abs(-x)", "xp.clip(y, 2, x + 1)", "xp.clip(y, max=2)"):
            batch.same(text, x=x, y=y)


def test_powers_by_numbers():
    x = awkward_values(np.dtype(np.float32))
    with Batch() as batch:
        for exponent in (0, 1, 2, 3, 4, -1, -2, 0.5, 1.5):
            batch.same(f"x ** {exponent}", x=x, closeness={"ulps": 4})
        bases = qm.asarray([2, 1, -1, 0, -5])
        batch.expect(
            "negative", qm.stack([bases**-1, bases**-2]), [[0, 1, -1, 0, 0], [0, 1, 1, 0, 0]]
        )


def test_integers_beyond_the_dtype_compare_by_value():
    x = np.array([0, 7, 255], np.uint8)
    with Batch() as batch:
        for symbol, number in itertools.product(
            ["==", "!=", "<", "<=", ">", ">="], [-1, 256, 2**63]
        ):
            batch.same(f"x {symbol} {number}", x=x)
        batch.same("xp.less(-1, x)", x=x)
        batch.same("xp.greater_equal(300, x)", x=x)
        batch.expect("clip", qm.clip(x, -5, 300), x)
        batch.same("x + (2**64 - 1)", x=x.astype(np.uint64))


def test_integer_promotion_is_the_standards():
    for first, second in itertools.product(DTYPES[:9], repeat=2):
        expected = np.result_type(first, second)
        if expected == np.float64:
            with pytest.raises(qm.DTypeError, match=f"{first} and {second}.*astype"):
                qm.result_type(first, second)
        else:
            assert qm.result_type(first, second).name == expected.name


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (qm.int64, qm.float16, qm.float16),
        (qm.float16, qm.bfloat16, qm.float32),
        (qm.bfloat16, qm.float64, qm.float64),
        (qm.float16, 2.5, qm.float16),
        (qm.float16, np.float64(2.5), qm.float16),
        (qm.int8, 2, qm.int8),
        (qm.int8, np.int64(2), qm.int8),
        (qm.int8, 2.5, qm.float32),
        (qm.bool, 2, qm.int64),
        (qm.bool, True, qm.bool),
    ],
)
def test_other_promotion_is_pytorchs(first, second, expected):
    x = qm.ones(2, first)
    other = qm.ones((), second) if isinstance(second, qm.DType) else second
    assert (x * other).dtype is expected
    assert (other * x).dtype is expected


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "and", "lshift", "pow"])
def test_in_place_operators_keep_the_object_and_its_dtype(name):
    array = numbered(5, dtype=np.int16)
    x = qm.asarray(array)
    apply = getattr(operator, f"i{name}")
    assert apply(x, qm.asarray([3])) is x
    assert x.dtype is qm.int16
    assert qm._core._interpret(x).tolist() == apply(array, 3).tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_narrow_integers_divide_exactly(dtype):
    every = np.arange(256 ** np.dtype(dtype).itemsize).astype(dtype)
    divisors = (
        every if every.size == 256 else np.concatenate([every[:9], every[-9:], every[::4369]])
    )
    x, y = qm.asarray(every), qm.asarray(divisors)[:, None]
    with np.errstate(all="ignore"):
        expected = [*np.divmod(every, divisors[:, None]), every // 7, every % 4]
    results = [x // y, x % y, x // 7, x % 4]
    qm.realize(*results)
    for pair in zip(results, expected, strict=True):
        assert_matches(*pair)
