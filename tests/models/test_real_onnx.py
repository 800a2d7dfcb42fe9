"""Real models through both of PyTorch's exporters, against PyTorch: `make test-models`."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from quorem import _core
from quorem.onnx import InferenceSession

ROOT = Path(__file__).parents[2]
EXPORTERS = ["torchscript", "dynamo"]
MODELS = "resnet50 mobilenet_v2 vit swin detr minilm whisper_encoder t5 distilgpt2"


def exported(name):
    """The folder of a model's files, which are kept for the next run."""
    folder = Path(os.environ.get("ONNX_EXPORTS", ROOT / "build" / "onnx-exports")) / name
    if not (folder / "cases.pickle").exists():
        folder.mkdir(parents=True, exist_ok=True)
        python = Path(os.environ.get("QUOREM_PEERS", ROOT / ".venv-models")) / "bin" / "python"
        command = [python, Path(__file__).with_name("onnx_exports.py"), name, folder, *EXPORTERS]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return folder


def check(path, cases):
    """Returns how many of the cases needed a new plan."""
    session, errors, planned = InferenceSession(path), [], 0
    for feed, expected in cases:
        before = _core._statistics()["compilations"]
        for found, right in zip(session.run(None, feed), expected, strict=True):
            assert found.shape == right.shape
            errors.append(np.abs(found - right).max() / np.abs(right).max())
        planned += _core._statistics()["compilations"] > before
    print(f"off by {np.max(errors):.1e}; {planned} of {len(cases)} cases were planned")
    assert np.max(errors) < 1e-4
    return planned


def cases_of(name):
    return pickle.loads((exported(name) / "cases.pickle").read_bytes())


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", MODELS.split())
def test_a_model_matches_pytorch(name, exporter):
    planned = check(exported(name) / f"{exporter}.onnx", cases_of(name))
    assert planned <= 1 or name != "minilm"


def test_the_published_minilm_matches_pytorch_with_one_plan():
    cases = cases_of("minilm")
    for feed, _ in cases:
        feed["token_type_ids"] = np.zeros_like(feed["input_ids"])
    assert check(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), cases) <= 1
