"""Loading a Model from a local path or from Hugging Face."""

import os
import re
from pathlib import Path

import quorem as qm
from quorem.llm import _generation, _gguf_config, _gguf_tokenizer, _json_config, _weights
from quorem.llm._arguments import require
from quorem.llm._config import Specification
from quorem.llm._fields import Fields
from quorem.llm._json_tokenizer import JsonTokenizer
from quorem.llm._model import Model
from quorem.llm._packages import optional_module

_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(:(?P<file>[\w./-]+\.gguf))?")
_DESCRIPTIONS = ["config.json", "generation_config.json", "tokenizer*.json", "chat_template.jinja"]
_DESCRIPTIONS += ["special_tokens_map.json", "added_tokens.json", "*/tool_use.jinja"]
#: The weight files that transformers looks for, in its order. It ignores any others.
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json"]


def load(
    source: str | os.PathLike[str],
    *,
    device: qm.Device | str | None = None,
    quantize: str | None = None,
) -> Model:
    """The model in a GGUF file, in a folder with one or with safetensors, or on Hugging Face.

    A name is `owner/name`, or `owner/name:file.gguf`. The weights are mapped. With `quantize`, a
    block format such as "Q8_0", float matrices are rounded to it instead. Raises FormatError for
    another architecture, for a feature that is not implemented, and for weights that break the
    architecture's contract.
    """
    require("load", "source", source, str | os.PathLike, "a path or a name")
    require("load", "quantize", quantize, str | None, "the name of a block format")
    if quantize is not None:
        qm.quantize(qm.zeros(256), quantize)  # Raises for a format that cannot be written.
    path = Path(source) if Path(source).exists() else _download(source)
    if path.is_dir() and not _holds_gguf_alone(path):
        _read_config(path)  # Report an unsupported architecture before any missing weights.
        path = next((path / name for name in _WEIGHTS if (path / name).exists()), path)
    checkpoint = qm.load(path, device=qm.Device(device))
    if checkpoint.format == "gguf":
        metadata = Fields(checkpoint.metadata, path)
        specification = _gguf_config.read(metadata, checkpoint)
        weights = _weights.read(checkpoint, specification, quantize)
        generation = _generation.from_gguf(metadata, specification.config.vocab)
        return Model(
            specification, generation, *weights, lambda: _gguf_tokenizer.from_gguf(metadata)
        )
    # The tokenizer is read later, when the working directory may be another.
    folder = (path if path.is_dir() else path.parent).absolute()
    fields, specification, generation = _read_config(folder)
    weights = _weights.read(checkpoint, specification, quantize)
    return Model(specification, generation, *weights, lambda: JsonTokenizer(folder, fields))


def _holds_gguf_alone(folder: Path) -> bool:
    suffixes = {file.suffix.lower() for file in folder.iterdir() if file.name[0] != "."}
    return ".gguf" in suffixes and ".safetensors" not in suffixes


def _read_config(folder: Path) -> tuple[Fields, Specification, _generation.Generation]:
    """The raw fields of config.json, what they specify, and the generation settings."""
    if not (folder / "config.json").exists():
        raise FileNotFoundError(
            f"{folder} has no config.json, which safetensors need; or give the path of a GGUF file"
        )
    fields = Fields.from_json(folder / "config.json")
    # If generation_config.json exists, transformers ignores such settings in config.json.
    own_file = folder / "generation_config.json"
    generation = Fields.from_json(own_file) if own_file.exists() else fields
    specification = _json_config.read(fields, generation)
    return (
        fields,
        specification,
        _generation.from_transformers(generation, specification.config.vocab),
    )


def _download(source: str | os.PathLike[str]) -> Path:
    match = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    # A mistyped path is not sent to a server.
    if (
        not match
        or Path(source).parent.exists()
        or match["name"].endswith((".gguf", ".safetensors"))
    ):
        raise FileNotFoundError(
            f"{source} does not exist; give a GGUF file, a folder of safetensors, or a Hugging "
            "Face name such as openai-community/gpt2"
        )
    hub = optional_module("huggingface_hub", "Downloading a model")

    def fetch(*patterns: str) -> Path:
        try:
            return Path(hub.snapshot_download(match["name"], allow_patterns=list(patterns)))
        except Exception as error:  # The hub raises the exceptions of its HTTP library.
            raise OSError(
                f"{source} is no local path, and downloading it failed: {error}"
            ) from error

    if file := match["file"]:
        return fetch(re.sub(r"-\d{5}-of-", "-*-of-", file)) / file
    _read_config(fetch(*_DESCRIPTIONS))  # A model that would be refused is not worth downloading.
    return fetch("model*.safetensors", "model.safetensors.index.json")
