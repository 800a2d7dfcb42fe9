"""Tiny models of each family, against transformers and llama.cpp: `make test-models`."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from quorem import llm
from tests.models.families import CONFIGS, EARLY, IN_GGUF, TOKENS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    python = Path(os.environ.get("QUOREM_PEERS", ROOT / ".venv-models")) / "bin" / "python"
    for peer in ("transformers", "llama.cpp"):
        command = [python, Path(__file__).with_name("family_peers.py"), peer, folder]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return folder


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_are_those_of_transformers(name, folder):
    model, theirs = llm.load(folder / name), np.load(folder / name / "transformers.npz")
    np.testing.assert_allclose(model(TOKENS).numpy(), theirs["whole"], rtol=0, atol=1e-4)
    cache = model.cache()
    found = [model([token], cache).numpy()[0] for token in TOKENS]
    expected = [*theirs["early"], *theirs["whole"][EARLY:]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", IN_GGUF)
def test_a_gguf_files_logits_are_those_of_llama_cpp(name, folder):
    model, theirs = llm.load(folder / name / "model.gguf"), np.load(folder / name / "llama.cpp.npy")
    # llama.cpp looks GELU up in a table of float16s. Logits span 8.
    tolerance = 0.02 if "gelu" in model._specification.activation else 1e-4
    np.testing.assert_allclose(model(TOKENS).numpy(), theirs, rtol=0, atol=tolerance)


def test_the_quick_tests_record_what_transformers_gives(folder):
    files = (folder / "recorded.json", ROOT / "tests" / "python" / "llm" / "families.json")
    fresh, recorded = (json.loads(file.read_text()) for file in files)
    assert fresh.keys() == recorded.keys(), f"copy {files[0]} to {files[1]}"
    for name, record in recorded.items():
        assert record["shapes"] == fresh[name]["shapes"]
        for key in ("early", "whole"):
            np.testing.assert_allclose(record[key], fresh[name][key], rtol=0, atol=5e-5)
