"""Tiny models against NumPy."""

import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import gguf
import ml_dtypes
import numpy as np
import pytest
from support import Counters
from tiny_models import (
    CONTEXT,
    GPT2,
    LLAMA,
    MISTRAL,
    TOKENS,
    VOCAB,
    logits_of,
    weights_of,
    write_folder,
    write_gguf,
)

from quorem import llm


def read_in_parts(model, counts):
    cache = model.cache()
    ends = itertools.pairwise([0, *itertools.accumulate(counts)])
    return np.concatenate([model(TOKENS[start:end], cache).numpy() for start, end in ends])


def assert_close(found, expected, tolerance=1e-4):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return llm.load(write_gguf(tmp_path_factory.mktemp("llama"), LLAMA))


@pytest.mark.parametrize(
    ("config", "write"),
    [(LLAMA, write_gguf), (MISTRAL, write_folder), (GPT2, write_folder)],
    ids=["llama", "mistral", "gpt2"],
)
def test_logits_match_numpy_however_the_tokens_are_cut(config, write, tmp_path):
    model = llm.load(write(tmp_path, config))
    expected = logits_of(config, TOKENS)
    # Single tokens cross the window's end and a growth of the cache, and fill the context.
    assert_close(read_in_parts(model, [1, 2, *[1] * 80, 17, 229, 1, 1]), expected)
    assert_close(model(TOKENS).numpy(), expected)


def test_the_window_matters_to_the_reference():
    windowed, whole = (logits_of(MISTRAL | {"sliding_window": w}, TOKENS[:9]) for w in (7, None))
    assert (np.abs(windowed - whole).max(axis=1) > 0.01).tolist() == [False] * 7 + [True] * 2


def test_a_window_bounds_the_cache(tmp_path):
    model = llm.load(write_folder(tmp_path, MISTRAL))
    cache = model.cache()
    model(TOKENS[:1], cache)
    counters = Counters()
    for token in TOKENS[1:]:
        model([token], cache)
    assert len(cache) == CONTEXT
    assert counters.live_bytes < 20 * 3 * 2 * 2 * 16 * 4  # It grew by less than twenty slots.


def test_a_model_runs_on_vulkan(tmp_path):
    model = llm.load(write_gguf(tmp_path, MISTRAL), device="vulkan")
    assert model(TOKENS[:1]).device.name.startswith("vulkan")
    assert_close(read_in_parts(model, [11, 1, 1, 60, 1]), logits_of(MISTRAL, TOKENS[:74]), 1e-3)


def test_a_quantised_model_compiles_nothing_late_and_gives_nearly_its_values_logits(tmp_path):
    # No other test has quantised weights, so none has compiled for them.
    model = llm.load(write_gguf(tmp_path, LLAMA, matrices="Q8_0"))
    counters = Counters()
    tokens = model.generate(TOKENS[:9], stop_tokens=())
    next(tokens)
    assert 0 < counters.compilations <= 3

    counters = Counters()
    assert len(list(tokens)) == CONTEXT - 9
    for length in (1, 2, 3, 100, 129, 130, CONTEXT):
        next(model.generate(TOKENS[:length], stop_tokens=()))
    assert counters.compilations == 0

    format = gguf.GGMLQuantizationType.Q8_0
    weights = {
        name: gguf.dequantize(gguf.quantize(array, format), format) if array.ndim == 2 else array
        for name, array in weights_of(LLAMA).items()
    }
    expected = logits_of(LLAMA, TOKENS[:40], weights)
    # Activations are rounded to 1/254 of their block's largest, 13 times over.
    error = read_in_parts(model, [37, 1, 1, 1]) - expected
    assert (error.std(axis=1) < 0.05 * expected.std()).all()


def test_bfloat16_weights_compute_in_float32(tmp_path):
    weights = {name: array.astype(ml_dtypes.bfloat16) for name, array in weights_of(LLAMA).items()}
    model = llm.load(write_folder(tmp_path, LLAMA, weights))
    assert_close(read_in_parts(model, [1] * 5), logits_of(LLAMA, TOKENS[:5], weights))


def test_gpt2_in_gguf_has_its_matrices_the_other_way_round(tmp_path):
    model = llm.load(write_gguf(tmp_path, GPT2))
    assert_close(read_in_parts(model, [1] * 5), logits_of(GPT2, TOKENS[:5]))


def test_gpt2_may_have_a_prefix_and_stored_masks(tmp_path):
    weights = weights_of(GPT2) | {"h.0.attn.bias": np.ones((1, 1, 4, 4), np.float32)}
    weights = {f"transformer.{name}": array for name, array in weights.items()}
    model = llm.load(write_folder(tmp_path, GPT2, weights))
    assert_close(model(TOKENS[:9]).numpy(), logits_of(GPT2, TOKENS[:9]))


def llama3_slowing():
    wavelengths = 2 * np.pi * 500 ** (np.arange(8) / 8)
    blend = (64 / wavelengths - 1) / (4 - 1)
    between = 1 / ((1 - blend) / 8 + blend)
    return np.where(wavelengths < 64 / 4, 1, np.where(wavelengths > 64, 8, between))


def test_rope_is_scaled_as_transformers_says(tmp_path):
    llama3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64}
    llama3 |= {"low_freq_factor": 1, "high_freq_factor": 4}
    for changes, slowing in [
        ({"rope_scaling": {"type": "linear", "factor": 3}}, 3),
        ({"rope_scaling": llama3}, llama3_slowing()),
        (
            {"rope_scaling": llama3 | {"original_max_position_embeddings": 9}}
            | {"original_max_position_embeddings": 64},
            llama3_slowing(),
        ),
        ({"rope_theta": None, "rope_parameters": {"rope_type": "default", "rope_theta": 500}}, 1),
    ]:
        model = llm.load(write_folder(tmp_path, MISTRAL | changes))
        assert_close(model(TOKENS[:30]).numpy(), logits_of(MISTRAL, TOKENS[:30], slowing=slowing))


def test_rope_is_scaled_as_gguf_says(tmp_path):
    weights = weights_of(LLAMA) | {"rope_freqs.weight": llama3_slowing()}
    linear = {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 3.0}
    model = llm.load(write_gguf(tmp_path, LLAMA, weights, linear))
    expected = logits_of(LLAMA, TOKENS[:30], slowing=3 * llama3_slowing())
    assert_close(model(TOKENS[:30]).numpy(), expected)


def test_linear_scaling_lengthens_the_context(tmp_path):
    short = LLAMA | {"max_position_embeddings": 10}
    folder = write_folder(tmp_path, short | {"rope_scaling": {"type": "linear", "factor": 3}})
    for source in (folder, write_gguf(tmp_path, short, None, {"llama.rope.scale_linear": 3.0})):
        model = llm.load(source)
        assert model.config.context == 30
        assert_close(model(TOKENS[:30]).numpy(), logits_of(LLAMA, TOKENS[:30], slowing=3))


@pytest.mark.parametrize(
    ("config", "old", "new"),
    [(LLAMA, "model.embed_tokens", "lm_head"), (GPT2, "wte", "lm_head"), (LLAMA, "model.", "")],
)
def test_weights_may_have_the_other_names_that_transformers_takes(config, old, new, tmp_path):
    weights = {name.replace(old, new): array for name, array in weights_of(config).items()}
    model = llm.load(write_folder(tmp_path, config, weights))
    assert_close(model(TOKENS[:9]).numpy(), logits_of(config, TOKENS[:9]))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("config", [LLAMA, MISTRAL], ids=["llama", "mistral"])
def test_a_copy_of_a_cache_goes_its_own_way(config, duplicate, tmp_path):
    model = llm.load(write_folder(tmp_path, config))
    first = duplicate(model.cache())
    model(TOKENS[:140], first)
    second = duplicate(first)
    ends = [(first, [3, 4, 5]), (second, [6, 7, 8])]
    for count in range(3):
        for cache, end in ends:
            expected = logits_of(config, TOKENS[:140] + end[: count + 1])[-1:]
            assert_close(model(end[count : count + 1], cache).numpy(), expected)


def test_a_cache_that_is_copied_with_its_model_is_still_that_models(llama):
    model, cache = copy.deepcopy((llama, llama.cache()))
    assert_close(model(TOKENS[:2], cache).numpy(), logits_of(LLAMA, TOKENS[:2]))


@pytest.mark.parametrize("config", [LLAMA, MISTRAL], ids=["llama", "mistral"])
def test_an_interrupted_call_leaves_the_cache_as_it_was(config, tmp_path, monkeypatch):
    model = llm.load(write_folder(tmp_path, config))
    cache = model.cache()
    model(TOKENS[:20], cache)

    def interrupt(_):
        raise KeyboardInterrupt

    for count in (5, 300):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(model._steps, "logits", interrupt)
            model(TOKENS[-count:], cache)
    assert len(cache) == 20
    assert_close(model(TOKENS[20:23], cache).numpy(), logits_of(config, TOKENS[:23])[20:])


def test_threads_that_share_a_cache_take_turns(llama):
    cache = llama.cache()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: llama([5, 6], cache), range(60)))
    assert_close(llama([7], cache).numpy(), logits_of(LLAMA, [5, 6] * 60 + [7])[-1:])


def test_greedy_tokens_are_the_references(llama):
    tokens = list(llama.generate(TOKENS[:5], max_tokens=90, stop_tokens=()))
    assert len(set(tokens)) > 10
    assert tokens == logits_of(LLAMA, TOKENS[:5] + tokens)[4:-1].argmax(-1).tolist()
    stop = tokens[7]
    assert list(llama.generate(TOKENS[:5], stop_tokens={stop})) == tokens[: tokens.index(stop)]
    assert list(llama.generate(TOKENS[:5], max_tokens=0)) == []


def test_a_seed_repeats_a_generation(llama):
    first, again, other = (
        list(llama.generate(TOKENS[:5], max_tokens=20, sampler=llm.Sampler(seed=s), stop_tokens=()))
        for s in (1, 1, 2)
    )
    assert first == again != other


def test_the_cache_is_updated_in_place(llama):
    def peak_of_a_token_after(count):
        cache = llama.cache()
        llama(TOKENS[:count], cache)
        counters = Counters()
        llama(TOKENS[:1], cache)
        return counters.peak_bytes

    # Scratch is the same for both, and only the scores should grow.
    one_layers_keys = 250 * 2 * 16 * 4
    assert peak_of_a_token_after(260) - peak_of_a_token_after(10) < one_layers_keys


def test_bad_prompts_are_refused_before_anything_runs(llama, tmp_path):
    with pytest.raises(llm.ContextError, match="has 332 tokens, but the model's context holds 331"):
        llama.generate([*TOKENS, 0])
    for prompt, error, message in [
        ([], ValueError, "the prompt is empty"),
        ([3, VOCAB], ValueError, "token 307 is outside the vocabulary of 307"),
        ([-1], ValueError, "token -1 is outside"),
        ("Hello", TypeError, "tokenizer.encode"),
        ([[1, 2]], TypeError, "one sequence of token ids"),
    ]:
        with pytest.raises(error, match=message):
            llama.generate(prompt)
    with pytest.raises(ValueError, match="max_tokens is -1"):
        llama.generate([1], max_tokens=-1)
    with pytest.raises(ValueError, match="belongs to another model"):
        llama([1], llm.load(write_gguf(tmp_path, MISTRAL)).cache())

    cache = llama.cache()
    llama(TOKENS[:200], cache)
    with pytest.raises(llm.ContextError, match="has 200 tokens, after the 200 in the cache"):
        llama(TOKENS[:200], cache)
    assert_close(llama(TOKENS[200:202], cache).numpy(), logits_of(LLAMA, TOKENS[:202])[200:])
