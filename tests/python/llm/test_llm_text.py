"""Tokenizers, chat templates and `quorem run`."""

import doctest
import json
import random
import re
import sys
from pathlib import Path

import pytest
import tiny_families
from tiny_models import LLAMA, VOCAB, write_folder, write_gguf

import quorem as qm
from bench.models.convert import made_up_vocabulary
from quorem import _cli, llm
from quorem.llm import _gguf_tokenizer, _pre_tokenizers
from quorem.llm._tokenizer import bytes_of_letters

TEXT = "abc  it's 12345\n\nnaïve 日本語 🙂! "
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
SCORES = {"▁": -9, "a": -9, "b": -9, "▁a": -3, "ab": -2, "aa": -4, "ba": -2, "aab": -1, "▁▁": -5}
PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *SCORES]
SENTENCE_PIECE = {
    "llama.vocab_size": VOCAB,
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": PIECES,
    "tokenizer.ggml.scores": [float(SCORES.get(piece, 0)) for piece in PIECES],
    "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(SCORES),
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.eos_token_id": 2,
}


def from_gguf(folder, metadata=None):
    return llm.load(write_gguf(folder, LLAMA, metadata=metadata)).tokenizer


def from_json(folder):
    """The made-up vocabulary, as transformers would keep it."""
    metadata = made_up_vocabulary(VOCAB)
    ids = {piece: token for token, piece in enumerate(metadata["tokenizer.ggml.tokens"])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    described = {
        "version": "1.0",
        "truncation": {"max_length": 2, "stride": 0, "strategy": "LongestFirst"},
        "added_tokens": [
            {"id": ids[piece], "content": piece, "special": True} | flags
            for piece in ("<s>", "</s>")
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": ids, "merges": metadata["tokenizer.ggml.merges"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(described))
    options = {"chat_template": TEMPLATE, "bos_token": {"content": "<s>"}, "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    return llm.load(write_folder(folder, LLAMA)).tokenizer


def test_gguf_and_json_give_the_same_tokens(tmp_path):
    ours, theirs = from_gguf(tmp_path, {"tokenizer.chat_template": TEMPLATE}), from_json(tmp_path)
    for text in ("", TEXT, "<s>aab</s> <s"):
        assert ours.encode(text) == theirs.encode(text)
    draws = random.Random(0)
    for _ in range(300):
        text = "".join(draws.choices("aab  's\n\t\x1c\xa0٣7é\u0301]^-\\日", k=12))
        assert ours.encode(text) == theirs.encode(text), repr(text)
    assert len(ours.encode("ab")) == 1
    chat = [{"role": "user", "content": "{{ 1 + 1 }}"}]
    expected = ours.encode("<s>user: {{ 1 + 1 }}</s>assistant:")
    assert ours.encode_chat(chat) == theirs.encode_chat(chat) == expected


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpt-2", ["1111"]),
        ("smollm", ["1", "1", "1", "1"]),
        ("default", ["111", "1"]),
        ("llama-bpe", ["<s>", "111", "1"]),
        ("tekken", ["<s>", "1", "1", "1", "1"]),
    ],
)
def test_each_pre_tokenizer_cuts_numbers_its_own_way(name, words, tmp_path):
    pieces = [*made_up_vocabulary(VOCAB)["tokenizer.ggml.tokens"][:-3], "11", "111", "1111"]
    changes = {"pre": name, "tokens": pieces, "merges": ["1 1", "11 11", "11 1"]}
    tokenizer = from_gguf(tmp_path, {f"tokenizer.ggml.{k}": v for k, v in changes.items()})
    assert [pieces[token] for token in tokenizer.encode("1111")] == words


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpt-2", ["é日", "'s", " ٣7", "\xa0", "\u2003", "\x1c!", " ", " a", "'", "S"]),
        ("smollm", ["é日", " ", "٣", "Ⅷ", "a"]),
        ("default", ["a", "«$", "€", "123", "4"]),
        ("llama-bpe", ["a", "'S", "a", "¿é", "٣٣٣", "٣", "!\r\n", " \n", " ", " a"]),
        ("qwen2", ["a", "'S", "¿é", "٣", "٣", "!\r\n", " ", " a"]),
        ("falcon", ["a", "`$", "€", "123", "4"]),
        ("bloom", ["a1", " b-c", "(, ", " d", "。"]),
        ("tekken", ["Été", "ÉTÉe\u0301", " ǅa", "Aʕ", "Aa", "!\n/", "a"]),
    ],
)
def test_pre_tokenizers_know_unicode_classes(name, words):
    assert _pre_tokenizers.split("".join(words), name) == words


@pytest.mark.parametrize(
    "name", ["gpt-2", "default", "smollm", "qwen2", "bloom", "llama-bpe", "tekken"]
)
def test_a_long_text_has_the_same_tokens_with_the_library_and_without(name, tmp_path, monkeypatch):
    draws, letters = random.Random(0), made_up_vocabulary(VOCAB)["tokenizer.ggml.tokens"][:258]
    # Merges join neighbours of any kind, so that a word that is cut elsewhere has other tokens.
    pairs = [(left, right) for left in "aS7Ġ'©" for right in "aS7Ġ'Ċ!Ã"]
    changes = {"pre": name, "tokens": [*letters, *map("".join, pairs), "aaa"]}
    changes["merges"] = [" ".join(pair) for pair in draws.sample(pairs, len(pairs))]
    metadata = {f"tokenizer.ggml.{key}": value for key, value in changes.items()}
    text = "".join(draws.choices([*"aaS  '7\n\t\x1c\xa0٣é\u0301!(。日", "</s>"], k=4000))
    texts = [text, text + "aʕa\U000323b0a"]
    expected = list(map(from_gguf(tmp_path, metadata).encode, texts))
    monkeypatch.setattr(_gguf_tokenizer, "_LONG_TEXT", 1000)
    tokenizer = from_gguf(tmp_path, metadata)
    assert list(map(tokenizer.encode, texts)) == expected
    assert list(map(tokenizer._library.agrees_on, texts)) == [True, False]
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert from_gguf(tmp_path, metadata).encode(text) == expected[0]


@pytest.mark.parametrize("seed", range(6))
def test_sentence_piece_has_the_same_tokens_with_the_library(seed, tmp_path, monkeypatch):
    draws = random.Random(seed)
    words = {"".join(draws.choices("ab▁", k=draws.randint(2, 4))) for _ in range(40)}
    words = {word for word in words if seed < 3 or "▁" not in word.lstrip("▁")}
    runs = ["▁" * length for length in range(2, 6)]
    scores = dict.fromkeys(["▁", "a", "b", "c"], -99)
    scores |= {word: -draws.random() for word in sorted(words)}
    scores |= dict.fromkeys(runs, -draws.random()) | dict.fromkeys(["ca", "bc", "ac"], -0.5)
    scores["aé"] = 0  # It has a character that is no token.
    pieces = [*PIECES[:259], *scores]
    changes = {"tokens": pieces, "scores": [float(scores.get(piece, 0)) for piece in pieces]}
    changes |= {"token_type": [2, 3, 3] + [6] * 256 + [1] * len(scores)}
    changes["add_space_prefix"] = seed % 2 == 0
    metadata = SENTENCE_PIECE | {f"tokenizer.ggml.{k}": v for k, v in changes.items()}
    text = "".join(draws.choices([*"aabb  ▁\n日", " " * 6, "</s>"], k=3000))
    texts = [text, text + "\nca", text + "\nbca\naca\ncac", text + "aé"]
    expected = list(map(from_gguf(tmp_path, metadata).encode, texts))
    monkeypatch.setattr(_gguf_tokenizer, "_LONG_TEXT", 1000)
    tokenizer = from_gguf(tmp_path, metadata)
    assert list(map(tokenizer.encode, texts)) == expected
    assert list(map(tokenizer._library.agrees_on, texts)) == [True, True, False, False]


def test_the_pieces_of_a_gptj_file_may_be_plain_bytes(tmp_path):
    raw = [bytes_of_letters(piece) for piece in made_up_vocabulary(VOCAB)["tokenizer.ggml.tokens"]]
    changes = {"tokenizer.ggml.tokens": raw, "tokenizer.ggml.pre": None}
    expected = tiny_families.from_gguf(tmp_path, "gptj").tokenizer.encode(TEXT)
    tokenizer = tiny_families.from_gguf(tmp_path, "gptj", changes).tokenizer
    assert tokenizer.encode(TEXT) == expected
    assert tokenizer.decode(expected) == TEXT


def test_a_letter_is_what_pythons_unicode_calls_one():
    for letter in "\U0001e4d0\U0002ebf0\U000105c0\U000323b0":  # Of Unicode 15, 15.1, 16 and 17.
        words = [f"a{letter}"] if letter.isalpha() else ["a", letter]
        assert _pre_tokenizers.split(f"a{letter}", "gpt-2") == words


def test_sentence_piece_joins_the_best_pair_first(tmp_path):
    def by_definition(text):
        parts = list(f" {text}".replace(" ", "▁"))
        while pairs := [k for k in range(len(parts) - 1) if parts[k] + parts[k + 1] in SCORES]:
            k = max(pairs, key=lambda k: SCORES[parts[k] + parts[k + 1]])
            parts[k : k + 2] = [parts[k] + parts[k + 1]]
        return parts

    tokenizer, draws = from_gguf(tmp_path, SENTENCE_PIECE), random.Random(0)
    for length in range(1, 200):
        text = "".join(draws.choices("aab ", k=length % 23 + 1))
        assert [PIECES[token] for token in tokenizer.encode(text)] == ["<s>", *by_definition(text)]
    pieces = [PIECES[token] for token in tokenizer.encode("é</s>a", add_special_tokens=False)]
    assert pieces == ["▁", "<0xC3>", "<0xA9>", "</s>", "▁a"]


@pytest.mark.parametrize("letter", "a]^\\\n")
def test_a_sentence_piece_may_span_a_space(letter, tmp_path):
    pieces = [*PIECES, f"{letter}▁", f"{letter}▁b"]
    changes = {"tokens": pieces, "scores": None, "token_type": None, "add_space_prefix": False}
    metadata = SENTENCE_PIECE | {f"tokenizer.ggml.{k}": v for k, v in changes.items()}
    tokens = from_gguf(tmp_path, metadata).encode(f"{letter} b b")
    assert [pieces[token] for token in tokens] == ["<s>", f"{letter}▁b", "▁", "b"]


@pytest.mark.parametrize("make", [from_gguf, from_json, lambda f: from_gguf(f, SENTENCE_PIECE)])
def test_a_stream_has_whole_characters_and_loses_nothing(make, tmp_path):
    tokenizer = make(tmp_path)
    tokens = tokenizer.encode(TEXT)
    assert tokenizer.decode(tokens) == TEXT
    parts = list(tokenizer.stream(tokens))
    assert "".join(parts) == TEXT
    assert {"日", "🙂"} <= set(parts)
    start = tokenizer.encode("abc")
    assert "".join(tokenizer.stream(tokens[len(start) :], after=start)) == TEXT[3:]
    assert "".join(tokenizer.stream(tokens[:-3])).endswith("日本語 \N{REPLACEMENT CHARACTER}")


def test_a_token_is_special_where_llama_cpp_makes_it_so(tmp_path):
    extra = {"<|im_end|>": 1, "<fim_prefix>": 1, "a▁b": 4, "xy": 4, "yzz": 4}
    pieces = [*PIECES, *extra]
    metadata = SENTENCE_PIECE | {
        "tokenizer.ggml.tokens": pieces,
        "tokenizer.ggml.scores": [SCORES.get(piece, 0) for piece in pieces],
        "tokenizer.ggml.token_type": [
            *SENTENCE_PIECE["tokenizer.ggml.token_type"],
            *extra.values(),
        ],
    }

    def cut(tokenizer, text):
        return [pieces[token] for token in tokenizer.encode(text, add_special_tokens=False)]

    tokenizer = from_gguf(tmp_path, metadata)
    assert cut(tokenizer, "<|im_end|><fim_prefix>") == ["<|im_end|>", "<fim_prefix>"]
    assert cut(tokenizer, "xyzz") == ["▁", "<0x78>", "yzz"]
    assert tokenizer.decode(tokenizer.encode("<unk><|im_end|>a▁b")) == "a▁b"
    assert cut(tokenizer, "</s>\na") == ["</s>", "▁", "<0x0A>", "a"]
    phi = from_gguf(tmp_path, metadata | {"general.name": "Phi-3 mini"})
    assert cut(phi, "</s>\na") == ["</s>", "▁a"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("pre", "viking", "tokenizer.ggml.pre is 'viking'; Quorem implements only"),
        ("model", "bert", "tokenizer.ggml.model is 'bert'; Quorem implements only"),
        ("normalizer.nfc", True, "normalizer.nfc is True"),
        ("merges", ["7 7"], "its merges make '77', which is no token"),
        ("token_type", [1, 1], "expected 307 entries"),
        ("bos_token_id", 999, "bos_token_id is 999; there are 307 tokens"),
    ],
)
def test_a_tokenizer_is_refused_by_name(key, value, message, tmp_path):
    with pytest.raises(qm.FormatError, match=message):
        from_gguf(tmp_path, {f"tokenizer.ggml.{key}": value}).encode("77")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{{ raise_exception('Roles must alternate') }}", "failed: Roles must alternate"),
        ("{% if %}", "chat template failed"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.json }}", "unsafe"),
        ("{{ raise_exception('\x1b[2J') }}", r"failed: \\x1b\[2J"),
    ],
)
def test_a_template_that_fails_says_why(template, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_gguf(tmp_path, {"tokenizer.chat_template": template}).encode_chat([])


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{% if tools is not none or documents is not none %}tools{% endif %}.", "."),
        ("a {%- generation %}\nb{% endgeneration -%} generation", "abgeneration"),
        ("{{ 'é' | tojson }} {{ 'é' | tojson(ensure_ascii=True) }}", '"é" "\\u00e9"'),
    ],
)
def test_a_template_has_what_transformers_gives_it(template, text, tmp_path):
    tokenizer = from_gguf(tmp_path, {"tokenizer.chat_template": template})
    assert tokenizer.decode(tokenizer.encode_chat([])) == text


def test_what_is_no_text_or_no_chat_is_refused(tmp_path):
    message = {"role": "user", "content": "Hi"}
    for tokenizer in (
        from_gguf(tmp_path, {"tokenizer.chat_template": TEMPLATE}),
        from_json(tmp_path),
    ):
        for chat in ("Hi", "", message, ["Hi"], [{"role": "user", "text": "Hi"}], [[message]]):
            with pytest.raises(TypeError, match="expected a list of messages"):
                tokenizer.encode_chat(chat)
        with pytest.raises(TypeError, match="expected one string, not list"):
            tokenizer.encode(["Hi"])


def test_run_streams_the_text_and_ends_with_its_speed(tmp_path, capsys):
    file = write_gguf(tmp_path, LLAMA, metadata={"tokenizer.chat_template": TEMPLATE})
    model = llm.load(file)
    sampled = ["--temperature", "0.7", "--top-k", "50", "--top-p", "0.9", "--seed", "3"]
    for options, prompt, sampler in [
        (["--raw"], "Hi", None),
        (["--system", "Be"], "<s>system: Be</s>user: Hi</s>assistant:", None),
        (sampled, "<s>user: Hi</s>assistant:", llm.Sampler(0.7, top_k=50, top_p=0.9, seed=3)),
    ]:
        assert _cli.main(["run", str(file), "--prompt", "Hi", "--max-tokens", "12", *options]) == 0
        tokens = list(
            model.generate(model.tokenizer.encode(prompt), max_tokens=12, sampler=sampler)
        )
        out, err = capsys.readouterr()
        assert out == model.tokenizer.decode(tokens) + "\n"
        assert re.fullmatch(r"Loading.*\nCompiling.*\n12 tokens, [\d.]+ tokens a second\n", err)


def test_run_says_when_its_own_limit_cut_the_text_short(tmp_path, capsys):
    file = write_gguf(tmp_path, LLAMA, metadata={"tokenizer.ggml.suppress_tokens": [1]})
    assert _cli.main(["run", str(file), "--prompt", "Hi"]) == 0
    assert re.search(r"256 tokens, .*cut short; raise --max-tokens", capsys.readouterr().err)


def test_run_explains_what_it_refuses(tmp_path, capsys):
    file = str(write_gguf(tmp_path, LLAMA))
    (tmp_path / "page.gguf").write_text("<!DOCTYPE html><html></html>")
    for arguments, message in [
        (
            [file, "--prompt", "7" * 400],
            "the prompt has 400 tokens, but the model's context holds 331",
        ),
        ([file, "--prompt", ""], "the prompt is empty"),
        ([file, "--prompt", "a", "--top-p", "0"], "top_p is 0.0"),
        ([file, "--prompt", "a", "--system", "b"], "no chat template; put the --system"),
        ([str(tmp_path / "none.gguf"), "--prompt", "a"], "does not exist"),
        ([str(tmp_path / "page.gguf"), "--prompt", "a"], "HTML"),
    ]:
        assert _cli.main(["run", *arguments]) == 1
        out, err = capsys.readouterr()
        assert out == ""
        assert re.search(f"^quorem run: .*{message}", err, re.MULTILINE)


def test_the_manuals_examples_run_and_it_has_every_name(tmp_path, monkeypatch):
    write_gguf(tmp_path, LLAMA, metadata={"tokenizer.chat_template": TEMPLATE})
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[3] / "docs" / "models.md").read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "models.md", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, text.count(">>>"))
    assert [name for name in llm.__all__ if f"`{name}" not in text] == []
