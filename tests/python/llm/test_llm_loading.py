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
        ("general.architecture", "qwen2", "'qwen2'; Quorem implements only 'llama', 'gpt2'"),
        ("llama.expert_count", 8, "8; Quorem implements only 0"),
        ("llama.rope.scaling.type", "yarn", "'yarn'; Quorem implements only"),
        ("llama.rope.dimension_count", 8, "8; Quorem implements only 16"),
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
        (LLAMA, {"model_type": "mixtral"}, "model_type is 'mixtral'"),
        (LLAMA, {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling.rope_type is 'yarn'"),
        (LLAMA, {"rope_scaling": {"type": "dynamic"}}, "rope_scaling.type is 'dynamic'"),
        (LLAMA, {"rope_parameters": {"rope_type": "longrope"}}, "rope_type is 'longrope'"),
        (LLAMA, {"attention_bias": True}, "attention_bias is True"),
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
    weights["model.layers.0.self_attn.v_proj.bias"] = np.zeros(32)
    del weights["model.layers.2.mlp.up_proj.weight"]
    file = write_gguf(tmp_path, MISTRAL, weights)
    counters = Counters()
    with pytest.raises(qm.FormatError) as raised:
        llm.load(file)
    message = str(raised.value)
    assert "output.weight: expected [vocab=307, d_model=64], got [64, 307] (transposed?)" in message
    assert "blk.0.attn_v.bias" in message
    assert "blk.2.ffn_up.weight" in message
    assert counters.kernel_launches == 0


def test_mistrals_window_may_be_null_or_left_to_its_default(tmp_path):
    assert (
        llm.load(write_folder(tmp_path, MISTRAL | {"sliding_window": None})).config.window is None
    )
    unsaid = {key: value for key, value in MISTRAL.items() if key != "sliding_window"}
    assert llm.load(write_folder(tmp_path, unsaid)).config.window == 4096


def test_stop_tokens_come_from_both_configs(tmp_path):
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [5, 9]}))
    file = write_folder(tmp_path, LLAMA) / "model.safetensors"
    assert llm.load(file).config.stop_tokens == {1, 5, 9}


def test_a_token_that_ends_a_turn_stops_a_gguf_model(tmp_path):
    pieces = [str(token) for token in range(LLAMA["vocab_size"])]
    pieces[40:42] = ["<|eot_id|>", "<|im_start|>"]
    metadata = {"tokenizer.ggml.tokens": pieces, "tokenizer.ggml.eos_token_id": 7}
    assert llm.load(write_gguf(tmp_path, LLAMA, metadata=metadata)).config.stop_tokens == {7, 40}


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
