"""Each family against logits that transformers gave for the same weights."""

import copy

import gguf
import numpy as np
import pytest
from tiny_families import RECORDED, from_folder, from_gguf, weights_of
from tiny_models import GPT2, LLAMA, logits_of, write_folder, write_gguf
from tiny_models import weights_of as plain_weights_of

import quorem as qm
from quorem import llm
from quorem.llm._families import FAMILIES
from tests.models.families import CONFIGS, EARLY, IN_GGUF, TOKENS, sample


def assert_close(logits, expected, tolerance=1e-4):
    np.testing.assert_allclose(sample(logits), expected, rtol=0, atol=tolerance)


def test_every_family_is_tested():
    tested = {config["model_type"] for config in CONFIGS.values()}
    assert FAMILIES.keys() - tested == {"mistral", "gpt2"}  # Those are compared with NumPy.


@pytest.mark.parametrize("name", CONFIGS)
def test_a_prompt_and_single_tokens_have_the_logits_of_transformers(name, tmp_path):
    model, recorded = from_folder(tmp_path, name), RECORDED[name]
    assert_close(model(TOKENS), recorded["whole"])
    cache = model.cache()
    found = [*model(TOKENS[:2], cache).numpy()]
    found += [model([token], cache).numpy()[0] for token in TOKENS[2:30]]
    found += [*model(TOKENS[30:], cache).numpy()]
    assert_close(found, recorded["early"] + recorded["whole"][EARLY:])


@pytest.mark.parametrize("name", [*IN_GGUF, "gptj"])
def test_a_gguf_file_has_them_too(name, tmp_path):
    model = from_gguf(tmp_path, name)
    assert model.config.architecture == CONFIGS[name]["model_type"]
    assert_close(model(TOKENS), RECORDED[name]["whole"])


def test_long_rope_has_other_frequencies_for_a_longer_text():
    recorded = RECORDED["phi3-longrope"]
    assert np.abs(np.subtract(recorded["early"], recorded["whole"][:EARLY])).max() > 0.1


@pytest.mark.parametrize("name", ["mixtral", "mamba", "bloom"])
def test_experts_states_and_alibi_run_on_vulkan(name, tmp_path):
    model = from_folder(tmp_path, name, device="vulkan")
    cache = model.cache()
    found = [*model(TOKENS[:-1], cache).numpy(), *model(TOKENS[-1:], cache).numpy()]
    assert_close(found, RECORDED[name]["whole"], 1e-3)


def test_a_phi_file_may_have_its_queries_keys_and_values_in_one_matrix(tmp_path):
    weights = weights_of("phi")
    for layer, kind in np.ndindex(2, 2):
        kind = ("weight", "bias")[kind]
        parts = [weights.pop(f"model.layers.{layer}.self_attn.{p}_proj.{kind}") for p in "qkv"]
        weights[f"blk.{layer}.attn_qkv.{kind}"] = np.concatenate(parts)
    assert_close(
        llm.load(write_gguf(tmp_path, CONFIGS["phi"], weights))(TOKENS), RECORDED["phi"]["whole"]
    )


def test_a_state_is_copied_and_survives_an_interrupted_call(tmp_path, monkeypatch):
    model = from_folder(tmp_path, "mamba")
    cache = model.cache()
    model(TOKENS[:20], cache)
    model(TOKENS[:3], copy.copy(cache))

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(model._steps, "logits", interrupt)
        model(TOKENS[:5], cache)
    assert_close(model(TOKENS[20:], cache), RECORDED["mamba"]["whole"][20:])


@pytest.mark.parametrize("name", ["qwen3_moe", "mamba"])
def test_quantising_on_load_gives_what_a_quantised_file_does(name, tmp_path):
    def logits(model):
        cache = model.cache()
        return np.concatenate([model(part, cache).numpy() for part in (TOKENS[:-1], TOKENS[-1:])])

    found = logits(from_folder(tmp_path, name, quantize="Q8_0"))
    np.testing.assert_allclose(found, logits(from_gguf(tmp_path, name, None, "Q8_0")), atol=1e-4)
    exact = np.array(RECORDED[name]["whole"])
    # The median, since rounding may send a token to another expert.
    assert 1e-4 < np.median(np.abs(sample(found) - exact)) < 0.05 * exact.std()


def test_quantising_turns_gpt2s_matrices_and_keeps_rows_that_hold_no_whole_blocks(tmp_path):
    config = GPT2 | {"n_embd": 24}  # Only the last matrix of a layer has rows of whole blocks.
    weights, format = plain_weights_of(config), gguf.GGMLQuantizationType.Q4_0
    for name in ("h.0.mlp.c_proj.weight", "h.1.mlp.c_proj.weight"):
        weights[name] = gguf.dequantize(gguf.quantize(weights[name].T.copy(), format), format).T
    found = llm.load(write_folder(tmp_path, config), quantize="Q4_0")(TOKENS).numpy()
    rounded, exact = (np.std(found - logits_of(config, TOKENS, each)) for each in (weights, None))
    assert rounded < exact / 5


def test_only_a_format_that_can_be_written_is_taken(tmp_path):
    write_folder(tmp_path, LLAMA)
    with pytest.raises(TypeError, match="Q4_K can be read but not written"):
        llm.load(tmp_path, quantize="Q4_K")
    with pytest.raises(TypeError, match="Q9"):
        llm.load(tmp_path, quantize="Q9")


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("falcon-40b", {"parallel_attn": False}, "parallel_attn is False"),
        ("phi", {"qk_layernorm": True}, "qk_layernorm is True"),
        ("bloom", {"apply_residual_connection_post_layernorm": True}, "post_layernorm is True"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention is True"),
        ("gemma2", {"layer_types": ["linear_attention"] * 3}, "layer_types is"),
        ("qwen3_moe", {"mlp_only_layers": [0]}, r"mlp_only_layers is \[0\]"),
        ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ("mixtral", {"num_experts_per_tok": 6}, "there are only 5 experts"),
        ("mixtral", {"num_local_experts": 2**30}, "experts.5.w1.weight: missing"),
        ("gptj", {"rotary_dim": 18}, "cannot rotate heads of 16 features, 18 of them"),
        ("phi3-longrope", {"partial_rotary_factor": 1}, "short_factor is .*; expected 8 positive"),
        ("starcoder2", {"use_bias": False}, "q_proj.bias: not expected"),
    ],
)
def test_a_variant_is_refused_by_name(name, changes, message, tmp_path):
    with pytest.raises(qm.FormatError, match=message):
        from_folder(tmp_path, name, changes)


def test_a_variant_in_gguf_is_refused_by_name(tmp_path):
    for name, key, value in [
        ("mamba", "mamba.ssm.dt_b_c_rms", True),
        ("qwen2-yarn", "qwen2.rope.scaling.yarn_log_multiplier", 0.5),
        ("qwen3", "qwen3.expert_count", 4),
    ]:
        with pytest.raises(qm.FormatError, match=f"{key} is {value}"):
            from_gguf(tmp_path, name, {key: value})
