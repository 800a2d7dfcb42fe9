"""The files beside tokenizer.json. The expected tokens are those of transformers 5.27."""

import pytest
from tiny_models import LLAMA, MISTRAL
from tiny_tokenizers import FLAGS, PIECES, in_folder, in_gguf, spelled

import quorem as qm
from quorem import llm

LLAMA_CLASS = {"tokenizer_class": "LlamaTokenizer"}
CHAT = [{"role": "user", "content": "a"}]
NEXT = len(PIECES)


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        (LLAMA, {}, "▁ ▁a </s> ▁b"),
        (LLAMA, LLAMA_CLASS, "▁a </s> b"),
        (LLAMA | LLAMA_CLASS, {}, "▁a </s> b"),
        (LLAMA, {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}, "▁a </s> ▁b"),
        (LLAMA, LLAMA_CLASS | {"legacy": True, "add_prefix_space": False}, "▁a </s> b"),
        (LLAMA, {"tokenizer_class": "CodeLlamaTokenizer", "legacy": True}, "<s> ▁a </s> b"),
        (MISTRAL, LLAMA_CLASS, "▁ ▁a </s> ▁b"),
    ],
)
def test_the_class_decides_where_spaces_go(config, options, expected, tmp_path):
    assert (
        spelled(in_folder(tmp_path, config, tokenizer_config=options).encode(" a</s>b")) == expected
    )


def test_gpt2s_class_may_put_a_space_first(tmp_path):
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    model = {"type": "BPE", "vocab": {"a": 0, "Ġ": 1, "Ġa": 2}, "merges": ["Ġ a"]}
    described = {"version": "1.0", "added_tokens": [], "pre_tokenizer": level, "model": model}
    options = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    tokenizer = in_folder(tmp_path, tokenizer=described, tokenizer_config=options)
    assert tokenizer.encode("a<|endoftext|>") == [2, 3]


@pytest.mark.parametrize(
    ("options", "older", "expected"),
    [
        ({}, {"bos_token": "<s>", "eos_token": {"content": "</s>"}}, "<s> ▁a </s>"),
        ({"bos_token": "</s>"}, {"bos_token": "<s>"}, "<s> ▁a"),
        ({"bos_token": "</s>", "added_tokens_decoder": {}}, {"bos_token": "<s>"}, "</s> ▁a"),
        (LLAMA_CLASS, {}, "<s> a </s>"),
        (LLAMA_CLASS | {"bos_token": None}, {}, "▁a </s>"),
        ({"turn_token": "<turn>"}, {}, "▁a <turn>"),
        ({"extra_special_tokens": {"turn_token": "<turn>"}}, {}, "▁a <turn>"),
    ],
)
def test_a_template_knows_the_named_tokens(options, older, expected, tmp_path):
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}{{ turn_token }}"
    options = options | {"chat_template": template}
    tokenizer = in_folder(tmp_path, tokenizer_config=options, special_tokens_map=older)
    assert spelled(tokenizer.encode_chat(CHAT), ["<turn>"]) == expected


@pytest.mark.parametrize(
    ("files", "expected", "text"),
    [
        ({"added_tokens_decoder": {NEXT: {"content": "<x>", "special": True}}}, "<x> ▁ ▁a", " a"),
        ({"added_tokens_decoder": {NEXT: FLAGS | {"content": "<x>"}}}, "<x> ▁ ▁a", "<x>  a"),
        (
            {"added_tokens_decoder": {NEXT: {"content": "<x>", "special": True, "rstrip": True}}},
            "<x> ▁a",
            "a",
        ),
        ({"additional_special_tokens": ["<x>"]}, "<x> ▁ ▁a", " a"),
    ],
)
def test_tokenizer_config_adds_tokens(files, expected, text, tmp_path):
    tokenizer = in_folder(tmp_path, tokenizer_config=files)
    tokens = tokenizer.encode("<x> a")
    assert (spelled(tokens, ["<x>"]), tokenizer.decode(tokens)) == (expected, text)


def test_added_tokens_json_adds_tokens_in_the_order_of_their_ids(tmp_path):
    older = {"<y>": NEXT + 1, "<x>": NEXT}
    tokenizer = in_folder(tmp_path, tokenizer_config=LLAMA_CLASS, added_tokens=older)
    assert tokenizer.encode("<x><y>") == [NEXT, NEXT + 1]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("tokenizer_class", "BertTokenizer"),
        ("split_special_tokens", True),
        ("bos_token", 1),
        ("added_tokens_decoder", {"x": {}}),
    ],
)
def test_an_option_is_refused_by_name(key, value, tmp_path):
    with pytest.raises(qm.FormatError, match=f"tokenizer_config.json: {key} is "):
        in_folder(tmp_path, tokenizer_config={key: value})


def test_a_template_file_is_utf_8_with_or_without_a_mark(tmp_path):
    file = tmp_path / "chat_template.jinja"
    file.write_text("é", encoding="utf-8-sig")
    assert in_folder(tmp_path, tokenizer_config={"chat_template": "other"}).chat_template == "é"
    file.write_text("é", encoding="utf-16")
    with pytest.raises(qm.FormatError, match="chat_template.jinja: not UTF-8"):
        in_folder(tmp_path)


def test_of_several_templates_one_must_be_the_default(tmp_path):
    several = [{"name": "rag", "template": "b"}, {"name": "default", "template": "a"}]
    assert in_folder(tmp_path, tokenizer_config={"chat_template": several}).chat_template == "a"
    with pytest.raises(ValueError, match="none is named default"):
        in_folder(tmp_path, tokenizer_config={"chat_template": several[:1]}).encode_chat(CHAT)


def test_the_tokenizer_is_the_models_after_a_change_of_directory(tmp_path, monkeypatch):
    in_folder(tmp_path)
    monkeypatch.chdir(tmp_path)
    model = llm.load(".")
    monkeypatch.chdir(tmp_path.parent)
    assert spelled(model.tokenizer.encode("a")) == "▁a"


@pytest.mark.parametrize("make", [in_folder, in_gguf])
def test_a_stream_may_start_after_any_token(make, tmp_path):
    tokenizer = make(tmp_path)
    text = "a 世界🙂é\n你好 b"
    tokens = tokenizer.encode(text)
    for cut in range(len(tokens) + 1):
        whole = [tokenizer.decode(tokens[:end]) for end in range(cut + 1)]
        start = max((each for each in whole if text.startswith(each)), key=len)
        assert start + "".join(tokenizer.stream(tokens[cut:], after=tokens[:cut])) == text
    a, b, broken = PIECES.index("▁a"), PIECES.index("▁b"), PIECES.index("<0xFF>")
    assert list(tokenizer.stream([b], after=[a, *[2] * 9])) == [" b"]
    assert list(tokenizer.stream([broken, b], after=tokenizer.encode("世界"))) == ["\ufffd b"]
