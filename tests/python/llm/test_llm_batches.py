"""Sequences that decode together give what each would alone."""

import gc

import numpy as np
import pytest
import tiny_families
from support import Counters
from tiny_models import CONTEXT, GPT2, LLAMA, MISTRAL, TOKENS, logits_of, write_folder, write_gguf

from quorem import llm

PLAIN = {"llama": LLAMA, "mistral": MISTRAL, "gpt2": GPT2}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return llm.load(write_gguf(tmp_path_factory.mktemp("model"), LLAMA))


class Script:
    """A sampler that gives the tokens of a text, and keeps the logits that it is shown."""

    def __init__(self, start, prompt, count):
        self.text, self.prompt, self.logits = TOKENS[start : start + prompt + count], prompt, []
        self.options = {"sampler": self, "max_tokens": count, "stop_tokens": (), "text": False}

    def __call__(self, logits):
        self.logits.append(logits)
        return self.text[self.prompt + len(self.logits) - 1]


def drain(batch):
    outputs = {}
    while batch:
        for key, output in batch.step():
            outputs.setdefault(key, []).append(output)
    return outputs


def run_with_comings_and_goings(model):
    """Prompts end inside a page and at its end, and span chunks. Some must wait for a place."""
    batch = llm.Batch(model, 3)
    scripts = [
        Script(*each) for each in [(0, 1, 40), (7, 33, 3), (20, 150, 45), (3, 14, 6), (9, 64, 2)]
    ]
    for key, script in enumerate(scripts):
        batch.add(key, script.text[: script.prompt], **script.options)
        if key % 2:
            batch.step()
    drain(batch)
    return scripts


@pytest.mark.parametrize("name", PLAIN)
def test_each_sequence_has_the_logits_of_the_reference(name, tmp_path):
    for script in run_with_comings_and_goings(llm.load(write_folder(tmp_path, PLAIN[name]))):
        expected = logits_of(PLAIN[name], script.text)[script.prompt - 1 : -1]
        np.testing.assert_allclose(script.logits, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("gemma2", "bloom", "mixtral", "mamba", "phi3-longrope")),
        ("falcon-7b", {"device": "vulkan"}),
    ],
)
def test_each_sequence_has_the_logits_that_it_has_alone(name, options, tmp_path):
    model = tiny_families.from_folder(tmp_path, name)
    for script in run_with_comings_and_goings(llm.load(tmp_path, **options)):
        alone = Script(0, script.prompt, len(script.text) - script.prompt)
        alone.text = script.text
        list(model.stream(script.text[: script.prompt], **alone.options))
        np.testing.assert_allclose(script.logits, alone.logits, rtol=0, atol=2e-4)


def test_quantised_weights_round_no_more_in_a_batch(tmp_path):
    model = llm.load(write_gguf(tmp_path, LLAMA), quantize="Q8_0")
    for script in run_with_comings_and_goings(model):
        expected = model(script.text).numpy()[script.prompt - 1 : -1]
        assert ((script.logits - expected).std(axis=1) < 0.05 * expected.std()).all()


def test_outputs_are_those_of_a_stream(model):
    def options():
        return {
            "drawn": {"sampler": llm.Sampler(seed=1), "max_tokens": 9},
            "digits": {"constraint": llm.Constraint.regex("[0-9]{4}x[a-z]{9}"), "stop": "x"},
            "none": {"max_tokens": 0},
            "full": {"stop_tokens": ()},
        }

    batch, prompt = llm.Batch(model, 2), TOKENS[: CONTEXT - 12]
    for key, own in options().items():
        batch.add(key, prompt, **own)
    assert list(batch) == list(options())
    assert drain(batch) == {
        key: list(model.stream(prompt, **own)) for key, own in options().items()
    }


def test_a_long_prompt_stalls_no_other_and_a_shared_prefix_is_read_once(model, tokens_read):
    batch = llm.Batch(model, prompts=2)
    batch.add("short", [5], stop_tokens=())
    batch.add("long", TOKENS[:300], max_tokens=1)
    assert [{key for key, _ in batch.step()} for _ in range(3)] == [{"short"}] * 2 + [
        {"short", "long"}
    ]
    batch.remove("short")
    for prompt, count in ((TOKENS[100:120], 19), (TOKENS[:310], 10), (TOKENS[100:125], 5)):
        tokens_read.clear()
        batch.add("next", prompt, max_tokens=1)
        drain(batch)
        assert len(tokens_read) == count


def test_a_sequence_that_fails_or_is_removed_leaves_its_place_and_its_pages(model):
    batch, best = llm.Batch(model, 2), logits_of(LLAMA, TOKENS[:70])[-1].argmax()
    for turn in range(12):
        batch.add("fails", TOKENS[:70], sampler=lambda _: 1 / 0)
        batch.add("leaves", TOKENS[:70], stop_tokens=())
        outputs = dict(batch.step())
        assert outputs["fails"].finish_reason == "error"
        assert isinstance(outputs["fails"].error, ZeroDivisionError)
        assert outputs["leaves"].token == best
        batch.remove("leaves")
        assert (len(batch), batch.step()) == (0, [])
        if turn == 1:
            gc.collect()  # An error and its traceback are a cycle.
            counters = Counters()
    gc.collect()
    assert counters.live_bytes == counters.compilations == 0


def test_a_window_bounds_a_sequences_pages(tmp_path):
    batch = llm.Batch(llm.load(write_folder(tmp_path, MISTRAL)))
    batch.add(0, [5], stop_tokens=(), text=False)
    for _ in range(40):
        batch.step()
    counters = Counters()
    for _ in range(200):
        batch.step()
    assert counters.live_bytes == 0


def test_a_bad_argument_is_refused_at_once(model):
    with pytest.raises(ValueError, match="size is 0"):
        llm.Batch(model, 0)
    with pytest.raises(TypeError, match="model must be what load gives"):
        llm.Batch("model.gguf")
    batch = llm.Batch(model)
    batch.add("a", [5])
    with pytest.raises(ValueError, match="already has the key 'a'"):
        batch.add("a", [6])
    with pytest.raises(llm.ContextError):
        batch.add("b", [*TOKENS, 0])
    assert list(batch) == ["a"]
