"""Where models come from, and which are refused."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import Counters
from tiny_models import GPT2, LLAMA, MISTRAL, weights_of, write_folder, write_gguf

import quorem as qm
from quorem import llm


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("general.architecture", "bert", "'bert'; Quorem implements only 'llama', 'gpt2'"),
        ("llama.rope.scaling.type", "dynamic", "'dynamic'; Quorem implements only"),
        ("llama.attention.value_length", 8, "8; Quorem implements only 16"),
        ("llama.attention.max_alibi_bias", 8.0, "8.0; Quorem implements only 0"),
        ("llama.attention.head_count_kv", 4, "4; it must divide the 6 heads"),
        ("llama.attention.head_count", 0, "0; expected a positive size"),
        ("llama.attention.head_count", [6, 6, 3], r"\[6, 6, 3\]; expected a value of type int"),
        ("llama.attention.layer_norm_rms_epsilon", -1.0, "-1.0; it must be finite"),
        ("llama.block_count", None, "missing"),
    ],
)
def test_gguf_metadata_is_refused_by_name(key, value, message, tmp_path):
    with pytest.raises(qm.FormatError, match=f"model.gguf: {key} is {message}"):
        llm.load(write_gguf(tmp_path, LLAMA, metadata={key: value}))


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (LLAMA, {"model_type": "jamba"}, "model_type is 'jamba'"),
        (LLAMA, {"rope_scaling": {"rope_type": "axial"}}, "rope_scaling.rope_type is 'axial'"),
        (LLAMA, {"rope_scaling": {"type": "dynamic"}}, "rope_scaling.type is 'dynamic'"),
        (LLAMA, {"rope_parameters": {"rope_type": "longrope"}}, "short_factor is missing"),
        (LLAMA, {"attention_bias": True}, "q_proj.bias: missing"),
        (LLAMA, {"hidden_act": "relu"}, "hidden_act is 'relu'"),
        (LLAMA, {"quantization_config": {"quant_method": "gptq"}}, "quant_method is 'gptq'"),
        (LLAMA, {"quantization_config": {"load_in_8bit": True}}, "config is {'load_in_8bit"),
        (LLAMA, {"rope_scaling": "yarn"}, "rope_scaling is 'yarn'; expected an object"),
        (LLAMA, {"is_causal": False}, "is_causal is False"),
        (LLAMA, {"rms_norm_eps": float("nan")}, "rms_norm_eps is nan"),
        (GPT2, {"layer_norm_epsilon": -1}, "layer_norm_epsilon is -1"),
        (LLAMA, {"hidden_size": "64"}, "hidden_size is '64'; expected a value of type int"),
        (LLAMA, {"eos_token_id": 2.0}, "eos_token_id is 2.0; expected a value of type int"),
        (LLAMA, {"head_dim": 15}, "cannot rotate heads of 15 features"),
        (LLAMA, {"tie_word_embeddings": False}, "lm_head.weight"),
        (LLAMA, {"num_hidden_layers": 2**30}, "model.layers.3.input_layernorm.weight"),
        (LLAMA, {"sliding_window": 5}, "sliding_window is 5"),
        (GPT2, {"sliding_window": 5}, "sliding_window is 5"),
        (LLAMA, {"attention_chunk_size": 5}, "attention_chunk_size is 5"),
        (MISTRAL, {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types is"),
        (LLAMA, {"per_layer_config": {"0": {"sliding_window": 5}}}, "per_layer_config is"),
        (LLAMA, {"rope_parameters": {"full_attention": {}}}, "rope_parameters.full_attention is"),
        (LLAMA, {"transformers_weights": "other.safetensors"}, "transformers_weights is"),
        (GPT2, {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx is True"),
        (GPT2, {"activation_function": "relu"}, "activation_function is 'relu'"),
    ],
)
def test_a_config_is_refused_by_name(config, changes, message, tmp_path):
    with pytest.raises(qm.FormatError, match=message):
        llm.load(write_folder(tmp_path, config | changes, weights_of(config)))


def test_every_wrong_weight_is_reported_at_once_and_before_any_compute(tmp_path):
    weights = weights_of(MISTRAL)
    weights["lm_head.weight"] = weights["lm_head.weight"].T
    weights["model.layers.0.input_layernorm.bias"] = np.zeros(32)
    del weights["model.layers.2.mlp.up_proj.weight"]
    file = write_gguf(tmp_path, MISTRAL, weights)
    counters = Counters()
    with pytest.raises(qm.FormatError) as raised:
        llm.load(file)
    message = str(raised.value)
    assert "output.weight: expected [vocab=307, d_model=64], got [64, 307] (transposed?)" in message
    assert "blk.0.attn_norm.bias" in message
    assert "blk.2.ffn_up.weight" in message
    assert counters.kernel_launches == 0


def test_mistrals_window_may_be_null_or_left_to_its_default(tmp_path):
    assert (
        llm.load(write_folder(tmp_path, MISTRAL | {"sliding_window": None})).config.window is None
    )
    unsaid = {key: value for key, value in MISTRAL.items() if key != "sliding_window"}
    assert llm.load(write_folder(tmp_path, unsaid)).config.window == 4096


def test_stop_tokens_come_from_generation_config_alone_if_there_is_one(tmp_path):
    file = write_folder(tmp_path, LLAMA) / "model.safetensors"
    assert llm.load(file).config.stop_tokens == {1}
    for fields, stops in [({"eos_token_id": [5, 9, -1, 999]}, {5, 9}), ({}, set())]:
        (tmp_path / "generation_config.json").write_text(json.dumps(fields), encoding="utf-8-sig")
        assert llm.load(file).config.stop_tokens == stops


@pytest.mark.parametrize(
    ("texts", "metadata", "stops"),
    [
        (["<|eot_id|>", "<|im_start|>", "<end_of_turn>", "<|end|>", "</s>"], {}, {40, 42, 43, 44}),
        (["<|end|>", "<|return|>", "<|call|>"], {}, {41, 42}),
        (["<fim_prefix>", "<fim_pad>", "<|file_sep|>"], {}, {41, 42}),
        (["<fim_pad>"], {"fim_pad_token_id": 8, "eot_token_id": 9}, {8, 9}),
        ([], {"eom_token_id": 2**32 - 1}, set()),
    ],
)
def test_a_gguf_model_stops_where_llama_cpp_does(texts, metadata, stops, tmp_path):
    pieces = [str(token) for token in range(LLAMA["vocab_size"])]
    pieces[40 : 40 + len(texts)] = texts
    metadata = metadata | {"tokens": pieces, "eos_token_id": 7}
    file = write_gguf(
        tmp_path, LLAMA, None, {f"tokenizer.ggml.{k}": v for k, v in metadata.items()}
    )
    assert llm.load(file).config.stop_tokens == {7, *stops}


def test_sentence_piece_ends_at_token_2_unless_told_otherwise(tmp_path):
    metadata = {"tokenizer.ggml.model": "llama", "tokenizer.ggml.eos_token_id": None}
    assert 2 in llm.load(write_gguf(tmp_path, LLAMA, metadata=metadata)).config.stop_tokens


@pytest.mark.parametrize(
    ("config", "changes", "like"),
    [
        (LLAMA, {"hidden_act": "swish", "sliding_window": 4096}, {}),
        (LLAMA, {"layer_types": ["full_attention"] * 3, "sliding_window": 5}, {}),
        (MISTRAL, {"layer_types": ["sliding_attention"] * 3}, {}),
        (MISTRAL, {"layer_types": ["full_attention"] * 3}, {"sliding_window": None}),
        (GPT2, {"activation_function": "gelu_fast"}, {}),
        (GPT2, {"num_attention_heads": 6}, {"n_head": 6}),
    ],
)
def test_a_config_may_say_the_same_in_other_words(config, changes, like, tmp_path):
    found, expected = (llm.load(write_folder(tmp_path, config | c)).config for c in (changes, like))
    assert found == expected


def test_a_size_may_be_left_to_its_default_or_given_for_each_layer(tmp_path):
    unsaid = {key: value for key, value in LLAMA.items() if key != "max_position_embeddings"}
    assert llm.load(write_folder(tmp_path, unsaid)).config.context == 2048
    metadata = {"llama.attention.head_count_kv": [2, 2, 2]}
    assert llm.load(write_gguf(tmp_path, LLAMA, metadata=metadata)).config.kv_heads == 2


def test_other_safetensors_may_lie_beside_the_model(tmp_path):
    qm.save(tmp_path / "consolidated.safetensors", {"tok_embeddings.weight": np.ones(3)})
    assert llm.load(write_folder(tmp_path, MISTRAL)).config.architecture == "mistral"


def test_a_folder_may_hold_a_gguf_file_alone(tmp_path):
    file = write_gguf(tmp_path, LLAMA)
    assert llm.load(tmp_path).config == llm.load(file).config
    (tmp_path / "config.json").write_text("{}")  # As some repositories of GGUF files have.
    assert llm.load(tmp_path).config == llm.load(file).config
    (tmp_path / "other.GGUF").write_bytes(file.read_bytes())
    with pytest.raises(qm.FormatError, match="several models"):
        llm.load(tmp_path)


def test_an_argument_of_the_wrong_type_is_named(tmp_path):
    model = llm.load(write_gguf(tmp_path, LLAMA))
    for text, name in [
        ("model([1], {})", "model: cache"),
        ("model([1], model.cache)", "model: cache"),
        ("model.generate([1], max_tokens=2.5)", "generate: max_tokens"),
        ("model.generate([1], sampler=0.8)", "generate: sampler"),
        ("model.generate([1], stop_tokens=2)", "generate: stop_tokens"),
        ("llm.Sampler('hot')", "Sampler: temperature"),
        ("llm.Sampler(top_k=2.5)", "Sampler: top_k"),
        ("llm.Sampler(top_p=None)", "Sampler: top_p"),
        ("llm.Sampler(seed=0.5)", "Sampler: seed"),
        ("llm.load(None)", "load: source"),
    ]:
        with pytest.raises(TypeError, match=f"^{name} must be "):
            eval(text, {"model": model, "llm": llm})


def test_a_folder_needs_a_config(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no config.json"):
        llm.load(tmp_path)
    (tmp_path / "config.json").write_text("<html>")
    with pytest.raises(qm.FormatError, match="config.json: not JSON"):
        llm.load(tmp_path)


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """What is asked of a stand-in for huggingface_hub, whose every model is in `tmp_path`."""
    asked = []

    def snapshot_download(name, allow_patterns):
        asked.append((name, allow_patterns))
        return str(tmp_path)

    hub = SimpleNamespace(snapshot_download=snapshot_download)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.chdir(tmp_path)
    return asked


def test_a_name_is_downloaded(requests, tmp_path):
    write_folder(tmp_path, GPT2)
    write_gguf(tmp_path, LLAMA)
    assert llm.load("owner/name").config.architecture == "gpt2"
    assert llm.load("owner/name:model.gguf").config.architecture == "llama"
    assert {"special_tokens_map.json", "added_tokens.json"} <= set(requests[0][1])
    assert requests[-1] == ("owner/name", ["model.gguf"])


def test_a_refused_models_weights_are_not_downloaded(requests, tmp_path):
    write_folder(tmp_path, LLAMA | {"model_type": "bert"})
    with pytest.raises(qm.FormatError, match="'bert'"):
        llm.load("owner/name")
    assert len(requests) == 1
    assert "safetensors" not in str(requests)


def test_a_mistyped_path_is_not_taken_for_a_name(requests, tmp_path):
    (tmp_path / "models").mkdir()
    for source in ("model.gguf", "other/model.gguf", "models/tiny", "./a/b", tmp_path / "a"):
        with pytest.raises(FileNotFoundError, match="does not exist; give a GGUF file"):
            llm.load(source)
    assert requests == []


def test_a_missing_package_names_the_extra(requests, monkeypatch, tmp_path):
    for name in ("huggingface_hub", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=r"package huggingface_hub.*quorem\[llm\]"):
        llm.load("owner/name")
    assert llm.load(write_gguf(tmp_path, LLAMA)).tokenizer.encode("a")
    model = llm.load(write_folder(tmp_path, LLAMA))
    with pytest.raises(ImportError, match=r"package tokenizers.*quorem\[llm\]"):
        model.tokenizer.encode("a")
