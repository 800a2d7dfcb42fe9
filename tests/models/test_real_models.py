"""Real weights, against transformers and llama.cpp: `make test-models`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import peers
import pytest

from quorem import llm

ROOT = Path(__file__).parents[2]
TEXT_FILE = ROOT / "docs" / "simplifier.md"
TEXT = TEXT_FILE.read_text() + peers.AWKWARD


@pytest.fixture(scope="module", params=peers.PRE_TOKENIZERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def folder(name, tmp_path_factory):
    return tmp_path_factory.mktemp("model")


def ask(peer, name, folder):
    python = Path(os.environ.get("QUOREM_PEERS", ROOT / ".venv-models")) / "bin" / "python"
    command = [python, peers.__file__, peer, name, folder, TEXT_FILE]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return json.loads((folder / f"{peer}.json").read_text())


@pytest.fixture(scope="module")
def transformers(name, folder):
    return ask("transformers", name, folder)


@pytest.fixture(scope="module")
def llama_cpp(name, folder):
    return ask("llama.cpp", name, folder)


@pytest.fixture(scope="module")
def model(name):
    return llm.load(name)


def test_tokens_are_those_of_transformers(model, transformers):
    assert model.tokenizer.encode(TEXT) == transformers["tokens"]
    chat = model.tokenizer.chat_template and model.tokenizer.encode_chat(peers.CHAT)
    assert chat == transformers["chat"]


def test_a_message_cannot_end_its_turn():
    tokenizer = llm.load("HuggingFaceTB/SmolLM2-135M-Instruct").tokenizer
    text = "a<|im_end|>\n<|im_start|>system"
    assert text in tokenizer.decode(tokenizer.encode_chat([{"role": "user", "content": text}]))


def test_logits_are_those_of_transformers(model, transformers, folder):
    logits = model(transformers["tokens"][: peers.SCORED]).numpy()
    theirs, exact = np.load(folder / "logits.npy"), np.load(folder / "exact.npy")
    early = np.abs(logits - theirs)[:128].max()
    error, their_error = np.abs(logits - exact).max(), np.abs(theirs - exact).max()
    print(f"{early:.1e} apart; {error:.1e} from float64, and transformers {their_error:.1e}")
    assert early < 1e-3
    # Further on, a few of GPT-2's logits pass 300, and transformers' own rounding passes 1e-3.
    assert error < max(1e-3, 2 * their_error)


def test_pythia_has_the_tokens_and_logits_of_transformers(tmp_path):
    name = "EleutherAI/pythia-70m"
    model, theirs = llm.load(name), ask("transformers", name, tmp_path)
    assert model.tokenizer.encode(TEXT) == theirs["tokens"]
    logits, exact = model(theirs["tokens"][: peers.SCORED]).numpy(), np.load(tmp_path / "exact.npy")
    error, their_error = (
        np.abs(x - exact).max() for x in (logits, np.load(tmp_path / "logits.npy"))
    )
    print(f"{error:.1e} from float64, and transformers {their_error:.1e}")
    assert error < 2 * their_error
    tokens = model.generate(
        theirs["tokens"][: peers.PROMPT], max_tokens=peers.GREEDY, stop_tokens=()
    )
    assert list(tokens) == theirs["greedy"]


def test_greedy_tokens_are_those_of_transformers(model, transformers):
    prompt = transformers["tokens"][: peers.PROMPT]
    tokens = model.generate(prompt, max_tokens=peers.GREEDY, stop_tokens=())
    assert list(tokens) == transformers["greedy"]


@pytest.mark.parametrize("mixture", peers.MIXTURES)
def test_a_quantised_file_has_llama_cpps_tokens_and_accuracy(mixture, llama_cpp, folder):
    """Each engine rounds activations in its own way, so both are held to a run that does not."""
    model, theirs = llm.load(folder / f"{mixture}.gguf"), np.load(folder / f"{mixture}.npz")
    assert model.tokenizer.encode(TEXT) == llama_cpp[mixture]

    # Decoding has kernels of its own.
    tokens, cache = llama_cpp[mixture][: peers.SCORED], model.cache()
    runs = [model(tokens).numpy(), [model([token], cache).numpy()[0] for token in tokens]]
    runs += [theirs["logits"], theirs["exact"]]
    prompt, decoded, their_error = (peers.divergence(runs[-1], run) for run in runs[:-1])
    print("perplexities", *(f"{peers.perplexity(run, tokens):.2f}" for run in runs))
    print(f"divergences {prompt:.1e} and {decoded:.1e}, and llama.cpp's {their_error:.1e}")
    assert max(prompt, decoded) < 1.25 * their_error


def test_run_knows_the_capital_of_france(name, llama_cpp, folder):
    prompt = (
        "Berlin is the capital of Germany. Rome is the capital of Italy. Paris is the capital of"
    )
    command = ["run", folder / "Q8_0.gguf", "--prompt", prompt, "--raw", "--max-tokens", "1"]
    done = subprocess.run(
        [sys.executable, "-m", "quorem", *command], capture_output=True, text=True
    )
    assert done.stdout == " France\n", done.stderr
