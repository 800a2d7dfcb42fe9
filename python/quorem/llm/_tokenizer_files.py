"""Combining tokenizer.json with the tokenizer's other files, as transformers 5 does."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import quorem as qm
from quorem.llm._fields import Fields

Json = dict[str, Any]

#: These classes use tokenizer.json as it is.
_PLAIN = ["PreTrainedTokenizer", "TokenizersBackend", "PythonBackend", "BloomTokenizer"]
_LLAMA_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
_GPT2_TOKENS = dict.fromkeys(_LLAMA_TOKENS, "<|endoftext|>")
#: The other classes, and the special tokens that they have unless the files say otherwise.
_DEFAULT_TOKENS = {
    "LlamaTokenizer": _LLAMA_TOKENS,
    "CodeLlamaTokenizer": _LLAMA_TOKENS
    | {"prefix_token": "▁<PRE>", "middle_token": "▁<MID>", "suffix_token": "▁<SUF>"}
    | {"eot_token": "▁<EOT>", "fill_token": "<FILL_ME>"},
    "GPT2Tokenizer": _GPT2_TOKENS,
    "CodeGenTokenizer": _GPT2_TOKENS,
    "GPTNeoXTokenizer": _GPT2_TOKENS | {"pad_token": "<|padding|>"},
    "Qwen2Tokenizer": dict.fromkeys(["eos_token", "unk_token", "pad_token"], "<|endoftext|>"),
    "GemmaTokenizer": {
        f"{role}_token": f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")
    },
}
#: These keep the steps of tokenizer.json, apart from the option of a space before a text.
_BYTE_LEVEL = ["GPT2Tokenizer", "CodeGenTokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer"]
#: The class of each `model_type` whose files name none.
_CLASSES = {
    **dict.fromkeys(["gpt2", "gptj", "phi", "starcoder2"], "GPT2Tokenizer"),
    **dict.fromkeys(["gpt_neox", "mamba"], "GPTNeoXTokenizer"),
    **dict.fromkeys(["qwen2", "qwen3", "qwen3_moe"], "Qwen2Tokenizer"),
    **dict.fromkeys(["gemma2", "gemma3", "gemma3_text"], "GemmaTokenizer"),
}


def describe(folder: Path, config: Fields) -> tuple[Json, dict[str, str]]:
    """The tokenizer.json to run, and the special tokens by name. `config` is config.json."""
    file = Fields.from_json(folder / "tokenizer.json")
    options = Fields.from_json(folder / "tokenizer_config.json")
    # Truncation and padding are for training, and would silently change a prompt.
    described = file.entries() | {"truncation": None, "padding": None}
    model = file.get("model", dict)
    if not isinstance(model.get("vocab"), dict | list):
        raise file.within("model").error("vocab", "expected the vocabulary; download it again")
    steps = json.dumps([file.raw(key) for key in ("normalizer", "pre_tokenizer", "decoder")])
    kind = _class(options, config, is_byte_level='"ByteLevel"' in steps)

    options.require({"split_special_tokens": False})
    # This clean-up removes spaces before punctuation. transformers skips it for BPE by default.
    if "merges" not in model or options.raw(
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
    ):
        options.require({"clean_up_tokenization_spaces": False})
    if config.raw("model_type") == "mistral" and "p{Lu}" not in steps:  # Only the fix has \p{Lu}.
        options.require({"fix_mistral_regex": False})

    in_file = [_token(file, "added_tokens", t) for t in file.list_of("added_tokens", dict, [])]
    named, unnamed = _special_tokens(folder, options, _DEFAULT_TOKENS.get(kind, {}))
    names = {name: token["content"] for name, token in named.items()}
    added = {token["content"]: token for token in in_file if kind in _PLAIN}
    for token in _listed_tokens(folder, options, file, [*named.values(), *unnamed]):
        earlier = added.get(text := token["content"], token)
        is_special = token["special"] or earlier["special"] or text in names.values()
        added[text] = token | {"special": is_special}
    for token in [*named.values(), *unnamed]:
        added.setdefault(token["content"], token)
    added.pop("", None)
    described["added_tokens"] = tokens = numbered(added.values(), model)

    if kind in _BYTE_LEVEL:
        _set_prefix_space(file.raw("pre_tokenizer"), options.get("add_prefix_space", bool, False))
    elif "Llama" in kind:
        if "merges" not in model:
            raise options.error("tokenizer_class", f"{file.file} must then have byte pairs")
        described |= _llama_steps(kind, options, model, names, tokens)
    return described, names


def _class(options: Fields, config: Fields, is_byte_level: bool) -> str:
    architecture = config.raw("model_type")
    source = options if options.raw("tokenizer_class") else config
    default = _CLASSES.get(architecture, _PLAIN[0])
    kind = source.get("tokenizer_class", str, default).removesuffix("Fast")
    # These families and byte-level models often name LlamaTokenizer wrongly, so it is ignored.
    if architecture in ("mistral", "mixtral", "phi3") or (
        kind == "LlamaTokenizer" and is_byte_level
    ):
        return _PLAIN[0]
    if kind not in _PLAIN and kind not in _DEFAULT_TOKENS:
        raise source.error(
            "tokenizer_class",
            f"Quorem implements only {', '.join(_DEFAULT_TOKENS)} and PreTrainedTokenizerFast, "
            "which uses tokenizer.json as it is",
        )
    return kind


def _token(source: Fields, key: str, value: object, is_special: bool = False) -> Json:
    """An entry of `added_tokens` without its id, from a string or from a partial entry."""
    given = {"content": value} if isinstance(value, str) else value
    if not isinstance(given, dict) or not isinstance(given.get("content"), str):
        raise source.error(key, "expected a token's text, or an object with its content")
    is_special = is_special or bool(given.get("special"))
    defaults = {
        "single_word": False,
        "lstrip": False,
        "rstrip": False,
        "normalized": not is_special,
    }
    flags = {flag: bool(given.get(flag, default)) for flag, default in defaults.items()}
    return {"content": given["content"], "special": is_special} | flags


def _special_tokens(
    folder: Path, options: Fields, defaults: dict[str, str]
) -> tuple[dict[str, Json], list[Json]]:
    """The special tokens that have a name such as `bos_token`, and the unnamed ones."""
    sources = [Fields(defaults, options.file), options]
    if options.raw("added_tokens_decoder") is None:  # That key supersedes the older files.
        sources.append(Fields.from_json(folder / "special_tokens_map.json"))
    # transformers gives ids to new special tokens in this order.
    roles = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
    named: dict[str, Json | None] = {f"{role}_token": None for role in roles}
    unnamed: list[Json] = []
    for source in sources:
        for key, value in source.entries().items():
            if key in named or (key.endswith("_token") and isinstance(value, str | dict)):
                named[key] = None if value is None else _token(source, key, value, True)
        if isinstance(extra := source.raw(key := "extra_special_tokens"), dict):
            named |= {name: _token(source, key, value, True) for name, value in extra.items()}
        if not (extra and isinstance(extra, list)):
            key = "additional_special_tokens"
        if not unnamed or key == "extra_special_tokens":
            unnamed += [_token(source, key, value, True) for value in source.get(key, list, [])]
    return {name: token for name, token in named.items() if token}, unnamed


def _listed_tokens(folder: Path, options: Fields, file: Fields, special: list[Json]) -> list[Json]:
    """The added tokens that have an id in the files, sorted by id."""
    if options.raw(key := "added_tokens_decoder") is not None:
        listed = options.get(key, dict)
        if not all(map(str.isdecimal, listed)):
            raise options.error(key, "expected a token for each id")
        tokens = {int(at): _token(options, key, value) for at, value in listed.items()}
    else:
        older = Fields.from_json(folder / "added_tokens.json")
        texts = {token["content"] for token in special}
        tokens = {older.get(t, int): _token(older, t, t, t in texts) for t in older.entries()}
        for value in file.list_of("added_tokens", dict, []):
            tokens[Fields(value, file.file).get("id", int)] = _token(file, "added_tokens", value)
    return [tokens[at] for at in sorted(tokens)]


def numbered(added: Iterable[Json], model: Json) -> list[Json]:
    """Assigns ids as `tokenizers` does: a token's id in the vocabulary, or the next free one."""
    ids = model["vocab"]
    if isinstance(ids, list):  # A unigram model's pieces, each with its score.
        ids = {piece: token for token, (piece, _) in enumerate(ids)}
    new = itertools.count(len(ids))
    return [
        token | {"id": ids[token["content"]] if token["content"] in ids else next(new)}
        for token in added
    ]


def _set_prefix_space(step: Json | None, is_added: bool) -> None:
    """Sets ByteLevel's `add_prefix_space`. Unlike transformers, keeps the other pre-tokenizers."""
    if isinstance(step, dict):
        if step.get("type") == "ByteLevel":
            step["add_prefix_space"] = is_added
        for inner in step.get("pretokenizers", []):
            _set_prefix_space(inner, is_added)


def _llama_steps(
    kind: str, options: Fields, model: Json, names: dict[str, str], added: list[Json]
) -> Json:
    """The pipeline of (Code)LlamaTokenizer, which keeps only the file's vocabulary and merges."""
    is_code = kind == "CodeLlamaTokenizer"
    has_prefix = options.get("add_prefix_space", bool, True)
    # A legacy tokenizer puts a space after each special token too.
    scheme = "always" if options.get("legacy", bool, False) and not is_code else "first"
    decoders: list[Json] = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    if has_prefix or is_code:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    steps: Json = {
        "model": {"type": "BPE", "vocab": model["vocab"], "merges": model["merges"]}
        | {"byte_fallback": True, "fuse_unk": True}
        | {"unk_token": names.get("unk_token") if is_code else None},
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "split": False}
        | {"prepend_scheme": scheme if has_prefix else "never"},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }
    if is_code:
        steps["post_processor"] = None
    if is_code and (bos := names.get("bos_token")):
        ids = [token["id"] for token in added if token["content"] == bos]
        opening = {"SpecialToken": {"id": bos, "type_id": 0}}
        first, second = ({"Sequence": {"id": text, "type_id": 0}} for text in "AB")
        steps["post_processor"] = {
            "type": "TemplateProcessing",
            "single": [opening, first],
            "pair": [opening, first, second],
            "special_tokens": {bos: {"id": bos, "ids": ids, "tokens": [bos]}},
        }
    return steps


def _template_in(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8-sig") if file.exists() else None
    except UnicodeDecodeError as error:
        raise qm.FormatError(f"{file}: not UTF-8 ({error}); save it as that") from None


def chat_templates(folder: Path) -> tuple[str | None, str | None]:
    """The usual template, and the one for chats with tools if that is another."""
    if (template := _template_in(folder / "chat_template.jinja")) is not None:
        return template, _template_in(folder / "additional_chat_templates" / "tool_use.jinja")
    options = Fields.from_json(folder / "tokenizer_config.json")
    templates = options.raw("chat_template")
    if isinstance(templates, list):
        templates = {
            t.get("name"): t.get("template") for t in options.list_of("chat_template", dict)
        }
    if isinstance(templates, dict):
        # With no template at all, a message would be taken for a text to continue.
        unchosen = "{{ raise_exception('chat_template has several, and none is named default') }}"
        named = Fields(templates, options.file)
        return named.get("default", str, unchosen), named.get("tool_use", str, "") or None
    return options.get("chat_template", str, "") or None, None
