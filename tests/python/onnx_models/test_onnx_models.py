"""Small graphs in the shapes of real models, through a session and as functions."""

import numpy as np
import pytest
from onnx_graphs import check, convolutional, encoder, load, model, padded_batch, reference, session
from support import Counters, assert_matches, normal

import quorem as qm


def test_one_plan_serves_every_batch_and_length():
    proto = encoder()
    running = session(proto)
    check(proto, running, **padded_batch(2, 7))
    counters = Counters()
    for batch, length in [(1, 1), (5, 33), (3, 512), (1, 19)]:
        check(proto, running, **padded_batch(batch, length))
    assert counters.compilations == 0


def test_a_range_ends_where_the_table_of_positions_does():
    proto = encoder()
    running = session(proto)
    check(proto, running, **padded_batch(1, 300))
    counters = Counters()
    check(proto, running, **padded_batch(2, 600))
    assert counters.compilations == 0
    with pytest.raises(qm.ShapeError) as raised:
        running.run(None, padded_batch(1, 601))
    assert raised.value.__notes__ == ["in the Expand node 'spread'"]
    check(proto, running, **padded_batch(2, 3))


def test_shapes_that_keep_coming_get_a_plan_of_their_own():
    proto, feed = convolutional(), {"image": normal(1, 3, 21, 17)}
    running = session(proto)
    check(proto, running, **feed)
    counters = Counters()
    for _ in range(20):
        running.run(None, feed)
    assert counters.compilations >= 1
    counters = Counters()
    check(proto, running, image=normal(2, 3, 14, 31))
    check(proto, running, **feed)
    assert counters.compilations == 0


def test_a_model_runs_on_either_device(device):
    text = """
    g (int64[n] tokens) => (float[n, 5] y) <float half = {0.5}, int64[2] again = {0, -1}>
    {
      rows = Gather(table, tokens)
      scaled = Mul(rows, half)
      size = Size(tokens)
      count = CastLike(size, half)
      sum = Add(scaled, count)
      y = Reshape(sum, again)
    }"""
    proto, feed = model(text, table=normal(9, 5)), {"tokens": np.array([8, -2, 3])}
    function = load(proto, device=device)
    for each in (function, qm.jit(function, shapes=function.shapes({"n": (1, 8)}))):
        result = each(*feed.values())
        assert result.device == device
        assert_matches(result, reference(proto, **feed)[0], tolerance=1e-5)
    check(proto, qm.onnx.InferenceSession(proto.SerializeToString(), device=device), **feed)


def test_a_cache_of_keys_grows_from_nothing():
    text = """
    decoder (float[1, new, 4] x, float[1, old, 4] past, float[1, total] bias)
      => (float[1, new, 4] y, float[1, total, 4] present)
    {
      present = Concat<axis = 1>(past, x)
      products = Einsum<equation = "bid, bjd -> bij">(x, present)
      scores = Add(products, bias)
      shares = Softmax(scores)
      y = MatMul(shares, present)
    }"""
    proto, past = model(text), np.zeros((1, 0, 4), np.float32)
    running = session(proto)
    for step, count in enumerate([3] + [1] * 15):
        if step == 6:
            counters = Counters()
        feed = {"x": normal(1, count, 4, seed=step), "bias": normal(1, past.shape[1] + count)}
        check(proto, running, past=past, **feed)
        past = np.concatenate([past, feed["x"]], 1)
    assert counters.compilations == 0


def test_one_name_may_have_two_sizes():
    proto = model("g (float[n] a, float[n] b) => (float[m] c) { c = Concat<axis = 0>(a, b) }")
    running = session(proto)
    check(proto, running, a=normal(3), b=normal(3, seed=1))
    check(proto, running, a=normal(3), b=normal(5))


def test_a_size_of_one_broadcasts_against_another_name():
    proto = model("g (float[n] a, float[m] b) => (float[k] c) { c = Sub(a, b) }")
    running = session(proto)
    for n, m in [(4, 4), (1, 5), (6, 1), (3, 3), (0, 1)]:
        check(proto, running, a=normal(n), b=normal(m, seed=1))


@pytest.mark.parametrize("fmod", [0, 1])
def test_arithmetic_on_sizes_truncates_as_on_tensors(fmod):
    text = f"""
    g (float[n] x) => (int32[1] quotient, int32[1] rest, int32[1] least, float[1] root)
    <int32[1] nine = {{9}}, int32[1] four = {{4}}>
    {{
      shape = Shape(x)
      n = Cast<to = 6>(shape)
      signed = Sub(n, nine)
      quotient = Div(signed, four)
      rest = Mod<fmod = {fmod}>(signed, four)
      least = Min(n, nine)
      real = Cast<to = 1>(n)
      root = Sqrt(real)
    }}"""
    running = session(model(text))
    for n in (2, 9, 14, 5):
        rest = np.fmod(n - 9, 4) if fmod else (n - 9) % 4
        found = [each.item() for each in running.run(None, {"x": normal(n)})]
        assert found == [int((n - 9) / 4), rest, min(n, 9), pytest.approx(n**0.5)]


def test_arithmetic_on_constants_leaves_no_kernel():
    text = """
    g (float[6, 4] x) => (float[3, 8] y) <int64[2] a = {1, 4}, int64[2] b = {3, 2}>
    {
      shape = Mul(a, b)
      y = Reshape(x, shape)
    }"""
    counters = Counters()
    result = load(model(text))(normal(6, 4))
    assert_matches(result, normal(6, 4).reshape(3, 8))
    assert counters.kernel_launches == 0


def test_gradients_reach_the_input_and_the_weights():
    proto, image = convolutional(), normal(2, 3, 9, 11)
    function = load(proto)
    loss = lambda weights, x: function.with_weights(weights)(x).sum()  # noqa: E731
    by_weights, by_image = qm.jit(qm.grad(loss, argnums=(0, 1)))(function.weights, image)
    assert set(by_weights) == {each.name for each in proto.graph.initializer} - {"floor", "ceiling"}

    def slope(name, value):
        """The reference takes a value for an initializer as it does for an input."""
        step = 1e-3 * normal(*value.shape, seed=5)
        ahead, behind = (
            reference(proto, **{"image": image, name: value + each})[0].sum(dtype=float)
            for each in (step, -step)
        )
        return step, pytest.approx((ahead - behind) / 2, rel=2e-2)

    step, expected = slope("image", image)
    assert (by_image.numpy() * step).sum() == expected
    step, expected = slope("depthwise", function.weights["depthwise"].numpy())
    assert (by_weights["depthwise"].numpy() * step).sum() == expected


def test_a_jitted_function_follows_the_model_that_it_captures():
    function = load(model("g (float[3] x) => (float[3] y) { y = Mul(x, w) }", w=normal(3)))
    jitted = qm.jit(lambda x: function(x))
    assert_matches(jitted(qm.ones(3)), normal(3))
    weights = function.weights
    weights["w"] += 1
    assert_matches(jitted(qm.ones(3)), normal(3))
    function = function.with_weights(weights)
    weights["w"] += 1
    assert_matches(jitted(qm.ones(3)), normal(3) + 1)
    assert_matches(qm.vmap(function)(normal(2, 3)), normal(2, 3) * (normal(3) + 1))
    with pytest.raises(qm.ShapeError, match=r"'w' has shape \(3,\), not \(4,\)"):
        function.with_weights({"w": qm.ones(4)})


def test_half_precision():
    text = """
    g (float[n, 37] x) => (float[n, 11] y)
    {
      half = Cast<to = 10>(x)
      product = MatMul(half, w)
      normed = LayerNormalization(product, gain)
      shares = Softmax(normed)
      y = Cast<to = 1>(shares)
    }"""
    proto = model(text, w=normal(37, 11, dtype=np.float16), gain=normal(11, dtype=np.float16))
    check(proto, session(proto), tolerance=4e-3, x=normal(5, 37))


def test_both_kinds_of_quantised_product():
    text = """
    g (float[n, 300] x) => (float[n, 13] static, float[n, 13] dynamic)
    <float scale = {0.02}, uint8 zero = {117}>
    {
      q = QuantizeLinear(x, scale, zero)
      coarse = DequantizeLinear(q, scale, zero)
      weights = DequantizeLinear<axis = 1>(w, scales, zeros)
      static = MatMul(coarse, weights)
      bytes, its_scale, its_zero = DynamicQuantizeLinear(x)
      sums = MatMulInteger(bytes, w, its_zero, zeros)
      real = Cast<to = 1>(sums)
      both = Mul(its_scale, scales)
      dynamic = Mul(real, both)
    }"""
    w = np.random.default_rng(0).integers(-128, 128, (300, 13), np.int8)
    proto = model(text, 21, w=w, scales=normal(13) ** 2, zeros=np.arange(-6, 7, dtype=np.int8))
    running = session(proto)
    for n in (3, 17):
        check(proto, running, x=normal(n, 300))


def test_weights_of_four_bits_are_widened():
    import ml_dtypes

    text = "g (float[3, 2] s) => (float[3, 10] y) { y = DequantizeLinear<block_size = 5>(w, s) }"
    w = (np.arange(30).reshape(3, 10) % 16 - 8).astype(ml_dtypes.int4)
    found = load(model(text, 21, w=w))(normal(3, 2))
    assert_matches(found, w.astype(np.float32) * normal(3, 2).repeat(5, 1))


@pytest.mark.parametrize("opset", [11, 13])
def test_an_opset_decides_what_a_softmax_sums_over(opset):
    text = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax<axis = 1>(x) }"
    terms = np.exp(normal(2, 3, 4))
    expected = terms / terms.sum((1, 2) if opset == 11 else 1, keepdims=True)
    assert_matches(load(model(text, opset))(normal(2, 3, 4)), expected, tolerance=1e-6)


def test_a_shape_may_depend_on_values():
    text = """
    g (float[n] x) => (float[m] y) <float zero = {0}, int64[1] first = {0}>
    {
      is_kept = Greater(x, zero)
      found = NonZero(is_kept)
      places = Squeeze(found, first)
      kept = Gather(x, places)
      y = Exp(kept)
    }"""
    proto = model(text)
    running = session(proto)
    for x in (normal(9), normal(9, seed=1), -np.ones(4, np.float32)):
        check(proto, running, x=x)
    with pytest.raises(RuntimeError, match="call the model without jit"):
        qm.jit(load(proto))(normal(9))
    gradient = qm.grad(lambda x: load(proto)(x).sum())(normal(9))
    assert_matches(gradient, np.exp(normal(9)) * (normal(9) > 0), tolerance=1e-6)


def test_an_input_may_decide_a_shape():
    proto = model("g (float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    running = session(proto)
    for shape in ([2, 6], [4, -1], [2, 6]):
        check(proto, running, x=normal(12), shape=np.array(shape))


def test_random_operators_draw_anew_in_a_session_and_from_a_key_in_a_function():
    text = """
    g (float[n] x) => (float[n] a, float[n] b, float[n] c)
    {
      a = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
      b = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
      c = Bernoulli(x)
    }"""
    running, x = session(model(text)), np.full(20000, 0.3, np.float32)
    (a, b, c), (again, *_) = running.run(None, {"x": x}), running.run(None, {"x": x})
    assert [a.mean(), a.std(), c.mean()] == pytest.approx([3, 2, 0.3], abs=0.1)
    assert np.abs(np.corrcoef([a, b, again]) - np.eye(3)).max() < 0.05
    function = load(model(text))
    with pytest.raises(ValueError, match="with_key"):
        function(x)
    first, second = (function.with_key(qm.random.key(7))(x)[0] for _ in range(2))
    assert_matches(first, second)


def test_a_session_checks_its_inputs_and_gives_arrays_of_ones_own():
    text = """
    g (float[n, 2] x, float[2] w) => (float[n, 2] sum, float[n, 2] same)
    {
      sum = Add(x, w)
      same = Identity(x)
    }"""
    running, x = session(model(text, w=normal(2))), normal(3, 2)
    assert running.get_inputs() == [("x", "tensor(float)", ["n", 2])]
    assert [each.name for each in running.get_outputs()] == ["sum", "same"]
    same, total = running.run(["same", "sum"], {"x": x[::-1]})
    assert_matches(total, x[::-1] + normal(2))
    same += 1
    assert_matches(x, normal(3, 2))
    assert_matches(running.run(["sum"], {"x": x.tolist(), "w": x[0]})[0], x + x[0])
    for error, message, names, feed in [
        (ValueError, r"inputs \['x'\] are missing", None, {}),
        (ValueError, "no input 'z'", None, {"x": x, "z": x}),
        (ValueError, "no output 'z'", ["z"], {"x": x}),
        (qm.DTypeError, "'x' must be float32, not float64", None, {"x": x.astype(float)}),
        (qm.ShapeError, r"must have shape \['n', 2\], not \(2, 3\)", None, {"x": x.T}),
    ]:
        with pytest.raises(error, match=message):
            running.run(names, feed)


def test_a_token_out_of_range_raises():
    feed = padded_batch(2, 5)
    feed["tokens"][1, 3] = 101
    with pytest.raises(IndexError):
        session(encoder()).run(None, feed)


def test_profiles_and_errors_name_the_nodes():
    proto = model("g (float[3] x) => (float[3] y) { roots = Sqrt(x) y = Exp(roots) }")
    proto.graph.node[0].name = "/encoder/norm/Sqrt"
    running = session(proto)
    with qm.viz.trace() as trace:
        running.run(None, {"x": np.float32([1, 4, 9])})
    scopes = trace.profile().split("scope\n")[1].splitlines()
    assert [row.split("%")[1][2:] for row in scopes] == ["Exp y", "encoder", "  norm", "    Sqrt"]
    with qm.debug_nans(), pytest.raises(FloatingPointError, match="in scope encoder/norm/Sqrt"):
        running.run(None, {"x": np.float32([1, -4, 9])})


def test_an_encoder_and_a_convolutional_model_run_on_vulkan():
    for proto, feed in (
        (encoder(), padded_batch(2, 19)),
        (convolutional(), {"image": normal(1, 3, 21, 17)}),
    ):
        check(proto, qm.onnx.InferenceSession(proto.SerializeToString(), device="vulkan"), **feed)
