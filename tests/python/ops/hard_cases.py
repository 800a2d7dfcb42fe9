"""Small inputs of the kinds on which other tensor compilers have given wrong results.

Each case_NAME(xp) returns one array, and xp=numpy gives the right one. Shape, dtype and values
must match exactly (NaN equals NaN). Each docstring names the fault that the case exposes.
"""

NAN, INF = float("nan"), float("inf")


def _data(xp, shape, dtype, start=1):
    """Distinct values from a host list, so a lazy runtime has to load them from a buffer."""
    n = 1
    for s in shape:
        n *= s
    return xp.reshape(xp.asarray(list(range(start, start + n)), dtype=dtype), shape)


def case_divide_then_pad_then_flatten(xp):
    """Pad mask pushed below a division, so the border becomes 0/0 instead of 0."""
    q = _data(xp, (1, 5), xp.float32) / xp.asarray([[2.0], [4.0], [8.0]], dtype=xp.float32)
    return xp.reshape(xp.pad(q, ((0, 1), (2, 0))), (28,))


def case_mask_cut_by_reshape(xp):
    """A rectangular pad mask is no longer a rectangle after a reshape but is treated as one."""
    return xp.reshape(xp.pad(_data(xp, (1, 4), xp.int32), ((2, 0), (0, 1))), (5, 3))


def case_crop_then_pad_window(xp):
    """A crop and a pad on one side are cancelled, so cropped data reappears in a window sum."""
    p = xp.pad(_data(xp, (2, 6), xp.int32, 50)[:, 2:], ((0, 0), (2, 0)))
    return p[:, :-1] + p[:, 1:]


def case_zero_pad_then_max(xp):
    """Zero padding is folded into a max pool as if it were -inf padding."""
    p = xp.pad(-_data(xp, (4, 4), xp.float32), ((1, 1), (1, 1)))
    return xp.max(xp.reshape(p, (3, 2, 3, 2)), axis=(1, 3))


def case_flip_reshape_negative_terms(xp):
    """Flips put negative terms under div/mod, where truncating division gives the wrong cell."""
    a = xp.reshape(xp.flip(_data(xp, (6, 10), xp.int32), axis=1), (4, 15))
    return xp.reshape(xp.permute_dims(xp.flip(a, axis=0), (1, 0)), (5, 12))[::-1, 1::3]


def case_signed_div_mod(xp):
    """Integer // truncates while % floors for operands of mixed sign."""
    a = xp.asarray([-11, 11, -11, 11, -12, 0, -1], dtype=xp.int32)
    b = xp.asarray([4, -4, -4, 4, 4, -5, 9], dtype=xp.int32)
    return xp.stack([a // b, a % b])


def case_fold_negative_numerator(xp):
    """Multiples are pulled out of a division although the numerator can be negative."""
    i = xp.reshape(xp.arange(5, dtype=xp.int32), (5, 1))
    n = 6 * i + xp.arange(4, dtype=xp.int32) - 14
    return xp.stack([n // 3, n % 3, n // 4, n % 4])


def case_int_min_over_minus_one(xp):
    """INT_MIN // -1 traps in generated C instead of wrapping."""
    return xp.asarray([-(2**31), 9], dtype=xp.int32) // xp.asarray([-1, -1], dtype=xp.int32)


def case_float_floor_divide(xp):
    """Float // lowered to floor(a / b) is one too high when the quotient rounds up."""
    return xp.asarray([2.0, 4.0, 7.0], dtype=xp.float32) // xp.asarray(
        [0.1, 0.2, 2.0], dtype=xp.float32
    )


def case_int64_arange_scaled(xp):
    """An int64 arange is folded into 32-bit index arithmetic and wraps."""
    return xp.arange(9, dtype=xp.int64) * 700_000_001 + 5


def case_index_past_int32(xp):
    """Index arithmetic overflows 32 bits (a huge view, which must not be materialised)."""
    big = xp.broadcast_to(_data(xp, (7,), xp.int32), (70_000, 70_001, 7))
    return xp.reshape(big, (70_000 * 70_001, 7))[5::1_200_000_011] + 0


def case_column_sum_of_flipped(xp):
    """A long column reduction mishandles a negative stride on an outer axis."""
    return xp.sum(_data(xp, (3, 1024, 16), xp.int32)[::-1], axis=1, dtype=xp.int32)


def case_total_of_permuted(xp):
    """A full sum walks a permuted view as if its rows were contiguous."""
    return xp.sum(xp.permute_dims(_data(xp, (40, 17), xp.float32), (1, 0)))


def case_shift_in_place(xp):
    """An overlapping slice copy runs without a temporary and smears the first rows."""
    x = _data(xp, (9, 16), xp.float32)
    x[2:, :] = x[:-2, :] + 0
    return x


def case_copy_then_mutate_source(xp):
    """A deferred copy sees a later write to its source."""
    src, dst = _data(xp, (2, 5), xp.int32), _data(xp, (2, 5), xp.int32, 100)
    dst[:, :] = src[:, :]
    src += 30
    return xp.stack([dst, src])


def case_replay_keeps_old_outputs(xp):
    """Replaying a cached program overwrites earlier results (uses xp.jit when there is one)."""
    step = getattr(xp, "jit", lambda f: f)(lambda v: v * 2 + 1)
    return xp.stack([step(_data(xp, (4,), xp.float32, 10 * k)) for k in range(5)])


def case_max_with_nan(xp):
    """Max and min lowered to compare-and-select drop NaN, depending on where it sits."""
    x = xp.asarray([[NAN, 2, 3], [2, NAN, 3], [2, 3, NAN], [2, 4, 3]], dtype=xp.float32)
    return xp.stack([xp.max(x, axis=1), xp.min(x, axis=1)])


def case_argmax_with_nan(xp):
    """Argmax steps over NaN and so disagrees with max."""
    return xp.argmax(
        xp.asarray([[4, NAN, 8], [8, 4, NAN], [NAN, NAN, 1]], dtype=xp.float32), axis=1
    )


def case_times_zero(xp):
    """x * 0 is folded to 0 for floats, which hides NaN and infinity."""
    return xp.asarray([INF, -INF, NAN, 6.0], dtype=xp.float32) * 0


def case_half_mean(xp):
    """A float16 mean overflows because the sum is narrowed before the division."""
    return xp.mean(xp.asarray([48.0, 80.0] * 1024, dtype=xp.float16))


def case_half_round_trip(xp):
    """A float32 to float16 to float32 cast pair is removed, losing its rounding."""
    x = xp.asarray([0.1, 2049.0, 1e-9, 70000.0], dtype=xp.float32)
    return xp.astype(xp.astype(x, xp.float16), xp.float32)


def case_empty_batched_matmul(xp):
    """Batched matmul crashes on a zero-length contraction instead of giving zeros."""
    return xp.matmul(_data(xp, (2, 3, 0), xp.float32), _data(xp, (0, 4), xp.float32))


CASES = {name: f for name, f in list(globals().items()) if name.startswith("case_")}
