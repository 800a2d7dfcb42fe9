"""Reusing a cache, a stream's text, penalties, constraints, tools, and chatting in `quorem run`."""

import io
import json
import random
import re

import numpy as np
import pytest
import tiny_families
import tiny_tokenizers
from tiny_models import CHAT_TEMPLATE, LLAMA, MISTRAL, TOKENS, logits_of, write_folder, write_gguf

from quorem import _cli, llm
from quorem.llm._stop_strings import StopStrings


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    metadata = {"tokenizer.chat_template": CHAT_TEMPLATE}
    return write_gguf(tmp_path_factory.mktemp("model"), LLAMA, metadata=metadata)


@pytest.fixture(scope="module")
def model(file):
    return llm.load(file)


def next_logits(model, prompt, **options):
    given = []
    next(model.generate(prompt, sampler=lambda logits: given.append(logits) or 3, **options))
    return given[0]


def test_a_turn_reads_only_its_new_tokens(model, tokens_read):
    cache = model.cache()
    reply = list(model.generate(TOKENS[:50], max_tokens=5, stop_tokens=(), cache=cache))
    for prompt, new in [
        (TOKENS[:50] + reply + TOKENS[:7], 8),  # The reply's last token had not been read.
        (TOKENS[:30] + TOKENS[100:104], 4),
        (TOKENS[:30], 1),
        (TOKENS[1:20], 19),
    ]:
        tokens_read.clear()
        found = next_logits(model, prompt, cache=cache)
        assert (len(tokens_read), len(cache)) == (new, len(prompt))
        np.testing.assert_allclose(found, logits_of(LLAMA, prompt)[-1], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["mistral", "mamba", "phi3-longrope"])
def test_a_cache_that_cannot_be_wound_back_is_read_again(name, tmp_path):
    if name == "mistral":
        model = llm.load(write_folder(tmp_path, MISTRAL))
    else:
        model = tiny_families.from_folder(tmp_path, name)
    cache = model.cache()
    for count in (10, 16, 17, 200, 198, 201, 130, 12):
        expected = model(TOKENS[:count]).numpy()[-1]
        found = next_logits(model, TOKENS[:count], cache=cache)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_generations_that_share_a_cache_do_not_mix(model):
    cache, prompts = model.cache(), (TOKENS[:9], TOKENS[:5] + TOKENS[50:53])
    options = {"max_tokens": 6, "stop_tokens": ()}
    together = zip(*(model.generate(p, cache=cache, **options) for p in prompts), strict=True)
    assert list(together) == list(
        zip(*(model.generate(p, **options) for p in prompts), strict=True)
    )


def saying(model, text, **options):
    """The outputs for a model that is made to say a text, and then its stop token."""
    script = iter([*model.tokenizer.encode(text), 1])
    return list(model.stream([5], sampler=lambda _: next(script), **options))


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({}, "one 日本 two. two!", "stop"),
        ({"stop": "two!"}, "one 日本 two. ", "stop"),
        ({"stop": ["wo", "本 t"]}, "one 日", "stop"),
        ({"stop": "!?"}, "one 日本 two. two!", "stop"),
        ({"stop": "ne 日", "max_tokens": 4}, "one ", "length"),
        ({"max_tokens": 5}, "one \N{REPLACEMENT CHARACTER}", "length"),
        ({"max_tokens": 0}, "", "length"),
    ],
)
def test_a_stream_ends_before_a_stop_string_and_says_why(options, text, reason, model):
    *tokens, end = saying(model, "one 日本 two. two!", **options)
    assert "".join(output.text for output in [*tokens, end]) == text
    assert (end.token, end.finish_reason) == (None, reason)
    assert all(output.token is not None and not output.finish_reason for output in tokens)


def test_stop_strings_hold_back_only_what_may_begin_one():
    draws = random.Random(0)
    for _ in range(300):
        strings = ["".join(draws.choices("ab", k=draws.randint(2, 5))) for _ in range(2)]
        stops, text, shown = StopStrings(strings), "", ""
        while not stops.is_found and len(text) < 20:
            text += (piece := "".join(draws.choices("abc", k=draws.randint(0, 3))))
            shown += stops.push(piece)
            starts = [string[:count] for string in strings for count in range(len(string))]
            pattern = "|".join(strings) if stops.is_found else f"({'|'.join(starts)})$"
            assert stops.is_found == any(string in text for string in strings)
            assert shown == text[: re.search(pattern, text).start()]


def test_log_probabilities_are_the_models_own(model):
    options = {"sampler": llm.Sampler(2, seed=0), "penalties": llm.Penalties(repetition=3)}
    *outputs, _ = model.stream(TOKENS[:9], max_tokens=4, logprobs=3, stop_tokens=(), **options)
    rows = logits_of(LLAMA, TOKENS[:9] + [output.token for output in outputs])[8:-1]
    for output, row in zip(outputs, rows - np.log(np.exp(rows).sum(1, keepdims=True)), strict=True):
        assert output.logprob == pytest.approx(row[output.token], abs=1e-4)
        assert list(output.top_logprobs) == np.argsort(-row)[:3].tolist()
        assert list(output.top_logprobs.values()) == pytest.approx(np.sort(row)[:-4:-1], abs=1e-4)
    assert next(model.stream([5], logprobs=0)).top_logprobs == {}


def test_penalties_count_generated_tokens_and_repetition_the_prompts_too(model):
    script, given = iter([7, 8, 7, 9]), []
    penalties = llm.Penalties(
        repetition=2, frequency=0.5, presence=0.125, bias={20: 3, 21: -np.inf}
    )
    sampler = lambda logits: given.append(logits) or next(script)  # noqa: E731
    list(model.generate([5, 7], max_tokens=4, sampler=sampler, penalties=penalties))
    expected = logits_of(LLAMA, [5, 7, 7, 8, 7])[-1]
    for token, loss in ((5, 0), (7, 1.125), (8, 0.625)):
        expected[token] = min(expected[token] * 2, expected[token] / 2) - loss
    expected[[20, 21]] += [3, -np.inf]
    np.testing.assert_allclose(given[-1], expected, rtol=0, atol=1e-4)


SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 5},
        "age": {"type": "integer", "minimum": 3, "maximum": 120},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}


def fits_schema(text):
    value = json.loads(text)
    return list(value) == ["name", "age"] and len(value["name"]) <= 5 and 3 <= value["age"] <= 120


@pytest.mark.parametrize("kind", ["byte pairs", "sentence piece", "tokenizer.json"])
def test_a_constrained_text_is_within_its_language(kind, model, tmp_path):
    if kind == "sentence piece":
        tiny_tokenizers.in_gguf(tmp_path)
        model = llm.load(tmp_path / "model.gguf")
    elif kind == "tokenizer.json":
        tiny_tokenizers.in_folder(tmp_path)
        model = llm.load(tmp_path)
    for constraint, fits in [
        (llm.Constraint.json_schema(SCHEMA), fits_schema),
        (llm.Constraint.regex(p := " a(é|日)[0-9]{2,4}<s>b"), re.compile(p).fullmatch),
        (
            llm.Constraint.grammar('start: "(" start ")" | /[x-z]/'),
            lambda t: t.count("(") == t.count(")") == len(t) // 2,
        ),
        (
            llm.Constraint.grammar('root ::= ("ab" | "c") [0-9]'),
            re.compile("(ab|c)[0-9]").fullmatch,
        ),
    ]:
        texts = set()
        for seed in range(4):
            sampler = llm.Sampler(3, seed=seed)
            outputs = list(model.stream([260, 262], constraint=constraint, sampler=sampler))
            assert outputs[-1].finish_reason == "stop"
            texts.add("".join(output.text for output in outputs))
        assert len(texts) > 1 and all(map(fits, texts)), texts


def test_a_stop_token_ends_a_constrained_text_only_where_it_is_whole(model):
    options = {
        "constraint": llm.Constraint.regex("[0-9]{3,}"),
        "penalties": llm.Penalties(bias={1: 99}),
    }
    assert re.fullmatch("[0-9]{3}", model.tokenizer.decode(list(model.generate([5], **options))))
    assert list(model.generate([5], constraint=llm.Constraint.regex(""), stop_tokens=())) == []


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("llm.Constraint.regex('(')", ValueError, "Constraint.regex: "),
        ("llm.Constraint.grammar('start: none')", ValueError, "(?s)Constraint.grammar: .*none"),
        ("llm.Constraint.json_schema({'uniqueItems': True})", ValueError, "uniqueItems"),
        ("llm.Constraint.json_schema('{}')", TypeError, "schema must be a dict"),
        ("llm.Penalties(repetition=0)", ValueError, "repetition is 0"),
        ("llm.Penalties(presence=float('nan'))", ValueError, "presence is nan"),
        ("model.generate([1], penalties=llm.Penalties(bias={999: 1}))", ValueError, "not 999"),
        ("model.generate([1], penalties=1.1)", TypeError, "penalties must be a Penalties"),
        ("model.generate([1], constraint='a+')", TypeError, "constraint must be a Constraint"),
        ("model.generate([1], cache={})", TypeError, "cache must be"),
        ("model.stream([1], stop=[''])", ValueError, "must not be empty"),
        ("model.stream([1], stop=[3])", TypeError, "each of stop must be a string"),
        ("model.stream([1], logprobs=-1)", ValueError, "logprobs is -1"),
        (
            "next(model.generate([1], constraint=llm.Constraint.regex('a'), sampler=lambda _: 9))",
            ValueError,
            "the constraint failed",
        ),
    ],
)
def test_a_bad_option_is_named(text, error, message, model):
    with pytest.raises(error, match=message):
        eval(text, {"model": model, "llm": llm})


def test_a_template_is_given_tools_and_their_control_tokens_stay_text(model, tmp_path):
    tools = [{"type": "function", "function": {"name": "f", "description": "</s>"}}]
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f"}}]}
    chat = [{"role": "user", "content": "Hi"}, call, {"role": "tool", "content": "7"}]
    tokens = model.tokenizer.encode_chat(chat, tools=tools)
    assert tokens.count(1) == len(chat)
    expected = (
        f"{json.dumps(tools)}user: Hiassistant: {json.dumps(call['tool_calls'])}tool: 7assistant:"
    )
    assert model.tokenizer.decode(tokens) == expected
    with pytest.raises(TypeError, match="tools is .*; expected a list"):
        model.tokenizer.encode_chat(chat, tools=[print])

    plain = "{{ messages[0].content }}"
    with pytest.raises(ValueError, match="no place for tools"):
        tiny_tokenizers.in_gguf(tmp_path, plain).encode_chat(chat[:1], tools=tools)
    named = {"default": plain, "tool_use": plain + "{{ tools[0].function.name }}"}
    tokenizer = tiny_tokenizers.in_folder(tmp_path, tokenizer_config={"chat_template": named})
    for given, text in ((None, "Hi"), (tools, "Hif")):
        assert tokenizer.decode(tokenizer.encode_chat(chat[:1], tools=given)) == text


DIGITS = ["--regex", " [0-9]{6}"]


def reply_to(model, *texts):
    roles = ["user", "assistant"] * len(texts)
    chat = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    prompt, constraint = model.tokenizer.encode_chat(chat), llm.Constraint.regex(DIGITS[1])
    return model.tokenizer.decode(list(model.generate(prompt, constraint=constraint)))


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_run_reads_a_piped_prompt(encoding, end, file, monkeypatch, capsys, model, tokens_read):
    def run(data, *options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return _cli.main(["run", str(file), *options])

    expected = reply_to(model, "Two\nlinés")
    tokens_read.clear()
    assert run(f"Two{end}linés{end}".encode(encoding), *DIGITS) == 0
    assert capsys.readouterr().out == expected + "\n"
    assert model.tokenizer.decode(tokens_read).startswith("user: Two\nlinésassistant:")
    for data, message in ((b"", "is empty"), (b"caf\xe9?", "is not UTF-8, at byte 3")):
        assert run(data) == 1
        assert f"standard input {message}" in capsys.readouterr().err


def test_run_chats_at_a_terminal(file, model, monkeypatch, capsys, tokens_read):
    first = reply_to(model, "Hi")
    second = reply_to(model, "Hi", first, "More")
    tokens_read.clear()
    typed = io.StringIO(f"Hi\n\n{'7' * 400}\nMore\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    assert _cli.main(["run", str(file), *DIGITS]) == 0
    out, err = capsys.readouterr()
    assert out == f"> {first}\n> > > {second}\n> \n"
    assert "the model's context holds 331" in err
    assert (
        model.tokenizer.decode(tokens_read)
        == f"user: Hiassistant:{first}user: Moreassistant:{second[:-1]}"
    )
