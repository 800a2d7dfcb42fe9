"""The tiny model of each family, and what transformers gave for it in `make test-models`."""

import json
from pathlib import Path

from tiny_models import write_folder, write_gguf

from quorem import llm
from tests.models import families

RECORDED = json.loads(Path(__file__).with_name("families.json").read_text())


def weights_of(name):
    return families.weights_of(RECORDED[name]["shapes"])


def from_folder(folder, name, changes=None, **options):
    config = families.CONFIGS[name] | (changes or {})
    return llm.load(write_folder(folder, config, weights_of(name)), **options)


def from_gguf(folder, name, metadata=None, matrices="F32", **options):
    file = write_gguf(folder, families.CONFIGS[name], weights_of(name), metadata, matrices)
    return llm.load(file, **options)
