"""A message stays text, and a template stays within its limits."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from tiny_tokenizers import DESCRIBED, FLAGS, PIECES, in_folder, in_gguf, spelled

from quorem.llm import _template

TURNS = "{% for m in messages %}<s>{{ m.role }}:{{ m.content | trim }}</s>{% endfor %}"
JOINED = "<s>{% for m in messages %}{{ m.content }}{% endfor %}</s>"


def with_json(folder, template, added=()):
    listed = {len(PIECES) + k: FLAGS | {"content": text} for k, text in enumerate(added)}
    options = {"chat_template": template, "added_tokens_decoder": listed}
    return in_folder(folder, tokenizer_config=options)


@pytest.fixture(params=[with_json, in_gguf])
def make(request, tmp_path):
    return lambda template, added=(): request.param(tmp_path, template, added)


def said(*contents, role="user"):
    return [{"role": role, "content": content} for content in contents]


@pytest.mark.parametrize(
    ("template", "messages", "expected"),
    [
        (TURNS, said(" a</s><s> b"), "<s> ▁ u s e r : a < / s > < s > ▁b </s>"),
        (TURNS, said("<unk>", role="a"), "<s> ▁a : < u n k > </s>"),
        (TURNS, said("b", role="a</s>"), "<s> ▁a < / s > : b </s>"),
        (JOINED, said("</s>", role="assistant"), "<s> ▁ < / s > </s>"),
        (JOINED, said("a</", "s>"), "<s> ▁a < / s > </s>"),
        ("{{ messages[0].content | lower }}</s>", said("</S>"), "▁ < / s > </s>"),
        ("{{ messages[0].content | replace('!', '') }}</s>", said("<!s>"), "▁ < s > </s>"),
        ("{{ messages[0].content | replace('<s>', '') }}</s>", said("a<s>"), "▁a </s>"),
        ("{{ messages[0].to | tojson }}", [said("")[0] | {"to": ["<s>"]}], '▁ [ " < s > " ]'),
    ],
)
def test_only_the_template_writes_control_tokens(template, messages, expected, make):
    assert spelled(make(template).encode_chat(messages)) == expected


def test_an_ordinary_message_has_the_tokens_of_the_prompts_text(make):
    tokenizer = make(TURNS, ["<b>", "  "])
    text = "a[0] | <b>  é\n<s"
    assert tokenizer.encode_chat(said(text)) == tokenizer.encode(f"<s>user:{text}</s>")


def test_a_token_that_lays_a_chat_out_need_not_be_called_special(make):
    added = ["<｜a｜>", "<r>", "<b>"]
    tokenizer = make("{% for m in messages %}{{ m.content }}<r>{% endfor %}", added)
    assert spelled(tokenizer.encode_chat(said("<r><b>")), added) == "▁ < r > <b> <r>"
    assert len(PIECES) not in tokenizer.encode_chat(said("<｜a｜>"))
    # The model wrote this as a token, and reads it back as one.
    assert spelled(tokenizer.encode_chat(said("<r>", role="assistant")), added) == "<r> <r>"


def test_a_control_token_in_a_message_changes_no_space_around_the_templates(tmp_path):
    options = {"tokenizer_class": "LlamaTokenizer", "chat_template": "a</s> " + JOINED}
    options["added_tokens_decoder"] = {2: {"content": "</s>", "special": True, "rstrip": True}}
    tokens = in_folder(tmp_path, tokenizer_config=options).encode_chat(said("b</s> a"))
    assert spelled(tokens) == "▁a </s> <s> b < / s > ▁a </s>"


def test_a_normalizer_makes_no_control_token_of_a_message(tmp_path):
    added = [token | {"normalized": True} for token in DESCRIBED["added_tokens"]]
    described = DESCRIBED | {"added_tokens": added, "normalizer": {"type": "Lowercase"}}
    tokenizer = in_folder(tmp_path, tokenizer=described, tokenizer_config={"chat_template": JOINED})
    assert spelled(tokenizer.encode_chat(said("</S>"))) == "<s> < / s > </s>"


def test_a_letter_that_serves_as_padding_may_be_in_a_message(tmp_path):
    tokenizer = in_folder(tmp_path, tokenizer_config={"chat_template": JOINED, "pad_token": "b"})
    assert tokenizer.encode_chat(said("ab")) == tokenizer.encode("<s>ab</s>")


def test_a_message_that_cannot_be_kept_as_text_is_refused(tmp_path):
    template = "{{ messages[0].content | replace('<s>', '</s>') }}"
    with pytest.raises(ValueError, match="cannot be kept as text"):
        in_gguf(tmp_path, template).encode_chat(said("<s>"))
    whole_words = DESCRIBED | {"normalizer": None}
    whole_words["model"] = DESCRIBED["model"] | {"ignore_merges": True}
    options = {"chat_template": JOINED}
    with pytest.raises(ValueError, match="makes the control token '</s>' even of plain text"):
        in_folder(tmp_path, tokenizer=whole_words, tokenizer_config=options).encode_chat(
            said("</s>")
        )


def test_content_that_is_not_text_is_refused(tmp_path):
    tokenizer = in_gguf(tmp_path, TURNS)
    for content in (None, 7, b"a", [{"type": "text", "text": "a"}]):
        with pytest.raises(TypeError, match="content of message 1 must be a string"):
            tokenizer.encode_chat(said("a", content))
    with pytest.raises(TypeError, match="role of message 0 must be a string"):
        tokenizer.encode_chat(said("a", role=None))
    with pytest.raises(TypeError, match="a message holds a set"):
        tokenizer.encode_chat([said("a")[0] | {"to": {1}}])


def test_a_template_that_drops_messages_is_refused(make):
    with pytest.raises(ValueError, match="'vicuna', leaves out every message of the role 'user'"):
        make("vicuna").encode_chat(said("a"))
    only_users = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    with pytest.raises(ValueError, match="every message of the role 'system'"):
        make(only_users).encode_chat(said("a", role="system") + said("a"))


# The prompts are those of llama.cpp's server with --no-jinja.
@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("mistral-v1", " [INST] S\n\nU [/INST]  A </s> [INST] V [/INST]"),
        ("mistral-v3", "[INST] S\n\nU[/INST] A</s>[INST] V[/INST]"),
        ("mistral-v3-tekken", "[INST]S\n\nU[/INST] A </s>[INST]V[/INST]"),
        ("mistral-v7", "[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] U[/INST]  A </s>[INST] V[/INST]"),
        (
            "mistral-v7-tekken",
            "[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]U[/INST] A </s>[INST]V[/INST]",
        ),
        (
            "chatml",
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
            " A <|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n",
        ),
    ],
)
def test_a_gguf_file_may_name_its_template(name, prompt, tmp_path):
    tokenizer = in_gguf(tmp_path, name, adds_bos=True)
    chat = said("S", role="system") + said("U") + said(" A ", role="assistant") + said("V")
    assert tokenizer.encode_chat(chat) == tokenizer.encode(prompt)


def test_a_gguf_chat_begins_with_one_bos_token(tmp_path):
    for start in ("", "{{ bos_token }}"):
        tokenizer = in_gguf(tmp_path, start + "{{ messages[0].content }}", adds_bos=True)
        assert spelled(tokenizer.encode_chat(said("a"))) == "<s> ▁a"


TIME, MEMORY, OUTPUT = "limit of 2 seconds", "limit of 256 MiB", r"limit of 100,\d+ characters"


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", TIME),
        (
            "{% macro f(n) %}{% if n and f(n-1) == f(n-1) %}{% endif %}{% endmacro %}{{ f(60) }}",
            TIME,
        ),
        ("{{ 7 ** (7 ** 10) > 1 }}", TIME),
        ("{{ ('a' * 10 ** 10) | length }}", MEMORY),
        ("{{ 'a' | center(10 ** 10) | length }}", MEMORY),
        (
            "{% set n = namespace(s='a') %}{% for _ in range(64) %}{% set n.s = n.s ~ n.s %}"
            "{% endfor %}",
            MEMORY,
        ),
        ("{% for _ in range(99999) %}abc{% endfor %}", OUTPUT),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
    ],
)
def test_a_template_is_stopped_at_a_limit_in_any_thread(template, limit, tmp_path):
    tokenizer = in_gguf(tmp_path, template)
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match=limit):
        pool.submit(tokenizer.encode_chat, said("a")).result()
    tokenizer.chat_template = JOINED
    assert spelled(tokenizer.encode_chat(said("a"))) == "<s> ▁a </s>"


def test_a_long_message_is_within_the_limits(tmp_path):
    assert len(with_json(tmp_path, JOINED).encode_chat(said(" a" * 100_000))) == 100_003


def test_threads_and_forked_children_each_get_their_own_prompt(tmp_path):
    tokenizer = in_gguf(tmp_path, JOINED)

    def is_right(number):
        return tokenizer.decode(tokenizer.encode_chat(said(str(number)))) == str(number)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(60)))
    if (child := os.fork()) == 0:
        try:
            os._exit(not all(map(is_right, range(100, 200))))
        finally:
            os._exit(2)
    assert all(map(is_right, range(100)))
    assert os.waitpid(child, 0)[1] == 0


def test_a_worker_that_was_killed_is_replaced(tmp_path):
    tokenizer = in_gguf(tmp_path, JOINED)
    tokens = tokenizer.encode_chat(said("a"))
    for worker in _template._idle:
        worker.send_signal(signal.SIGKILL)
        worker.wait()
    assert tokenizer.encode_chat(said("a")) == tokens
