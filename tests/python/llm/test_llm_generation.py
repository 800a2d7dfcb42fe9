"""What a model's files and the caller say of generating."""

import json

import numpy as np
import pytest
from tiny_models import LLAMA, VOCAB, write_folder, write_gguf

import quorem as qm
from quorem import llm

#: transformers wants the heads to divide the width.
CONFIG = LLAMA | {"num_attention_heads": 4}
PROMPT = [5, 6, 7]
PLAIN = [115, 114, 34, 236, 236, 236, 236, 236, 244, 276]


def load(folder, fields):
    (folder / "generation_config.json").write_text(json.dumps(fields))
    return llm.load(write_folder(folder, CONFIG))


# The tokens are those of transformers 5.27 with do_sample=False, less the one that stops it.
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"do_sample": True, "temperature": 0.6, "top_p": 0.9}, PLAIN),
        ({"repetition_penalty": 1.5}, [115, 114, 34, 236, 110, 41, 212, 44, 205, 296]),
        ({"repetition_penalty": 0.5}, [115, 115, 115, 115, 115, 76, 80, 80, 80, 80]),
        ({"no_repeat_ngram_size": 1}, [115, 114, 34, 236, 110, 41, 212, 44, 205, 296]),
        ({"no_repeat_ngram_size": 2}, [115, 114, 34, 236, 236, 305, 276, 259, 96, 204]),
        ({"suppress_tokens": [114, 999]}, [115, 140, 34, 26, 162, 59, 298, 298, 298, 298]),
        ({"begin_suppress_tokens": [115, 34]}, [147, 34, 271, 19, 295, 137, 95, 244, 303, 198]),
        ({"bad_words_ids": [[114, 34]]}, [115, 114, 300, 34, 223, 223, 61, 80, 295, 44]),
        ({"bad_words_ids": [[34]], "eos_token_id": 34}, [115, 114]),
        ({"sequence_bias": [[[114, 9], 50.0]]}, [115, 114, 9, 236, 198, 304, 73, 73, 259, 259]),
        ({"eos_token_id": 34, "min_new_tokens": 2}, [115, 114]),
        ({"eos_token_id": 34, "min_new_tokens": 3}, [115, 114, 300]),
        ({"eos_token_id": 34, "min_length": 5}, [115, 114]),
        ({"eos_token_id": 34, "min_length": 6}, [115, 114, 300]),
        ({"forced_eos_token_id": 9}, [*PLAIN[:-1], 9]),
    ],
)
def test_greedy_tokens_are_those_of_transformers(fields, expected, tmp_path):
    from_config = llm.load(write_folder(tmp_path, CONFIG | fields))
    for model in (from_config, load(tmp_path, fields)):
        assert list(model.generate(PROMPT, max_tokens=10)) == expected


def test_a_forced_first_token_follows_only_a_prompt_of_one(tmp_path):
    model = load(tmp_path, {"forced_bos_token_id": 6, "begin_suppress_tokens": [6]})
    assert next(model.generate([5])) == 6
    assert next(model.generate(PROMPT)) == PLAIN[0]


def test_the_files_length_holds_unless_the_caller_gives_one(tmp_path):
    for fields, count in [({"max_length": 7}, 4), ({"max_length": 7, "max_new_tokens": 2}, 2)]:
        model = load(tmp_path, fields)
        assert list(model.generate(PROMPT)) == PLAIN[:count]
        assert list(model.generate(PROMPT, max_tokens=10)) == PLAIN
    with pytest.raises(ValueError, match="max_length is 3; give max_tokens"):
        load(tmp_path, {"max_length": 3}).generate(PROMPT)


@pytest.mark.parametrize(("last", "penalised"), [(None, [5, 6, 7]), (2, [6, 7]), (0, [])])
def test_a_sampler_is_given_the_logits_after_a_gguf_files_penalty(last, penalised, tmp_path):
    metadata = {"general.sampling.penalty_repeat": 2.0, "general.sampling.penalty_last_n": last}
    metadata["tokenizer.ggml.suppress_tokens"] = [9]
    model, given = llm.load(write_gguf(tmp_path, CONFIG, metadata=metadata)), []
    next(model.generate(PROMPT, sampler=lambda logits: given.append(logits) or 3))
    expected = model(PROMPT).numpy()[-1].copy()
    for token in penalised:
        expected[token] = min(expected[token] * 2, expected[token] / 2)
    expected[9] = -np.inf
    np.testing.assert_allclose(given[0], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num_beams", 4),
        ("penalty_alpha", 0.6),
        ("guidance_scale", 1.5),
        ("stop_strings", ["\n"]),
        ("encoder_repetition_penalty", 1.2),
        ("exponential_decay_length_penalty", [2, 1.5]),
        ("cache_implementation", "quantized"),
        ("repetition_penalty", 0),
        ("bad_words_ids", [[VOCAB]]),
        ("sequence_bias", [[5, 1.0]]),
        ("forced_eos_token_id", VOCAB),
    ],
)
def test_a_field_is_refused_by_name(key, value, tmp_path):
    with pytest.raises(qm.FormatError, match=f"generation_config.json: {key} is "):
        load(tmp_path, {key: value})


def test_only_token_ids_stop_or_continue_a_text(tmp_path):
    model = load(tmp_path, {})
    for stops in ([34], {np.int32(34)}, np.array([2, 34]), range(30, 40)):
        assert list(model.generate(PROMPT, stop_tokens=stops)) == PLAIN[:2]
    for stops in ("\n", "", b"\n", ["\n"], [[34]], [34.0], [True], [None]):
        with pytest.raises(TypeError, match="stop_tokens must be a .*token id"):
            model.generate(PROMPT, stop_tokens=stops)
    for token in (-1, VOCAB):
        with pytest.raises(ValueError, match=f"stop_tokens must be in the .* not {token}"):
            model.generate(PROMPT, stop_tokens=[token])
        with pytest.raises(ValueError, match=f"sampler gives must be in the .* not {token}"):
            next(model.generate(PROMPT, sampler=lambda _, token=token: token))
    with pytest.raises(TypeError, match="sampler gives must be a token id, not float32"):
        next(model.generate(PROMPT, sampler=np.max))
