"""llama.cpp, through llama-cpp-python. It runs in the peers' environment, without Quorem."""

import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path

import llama_cpp
import numpy as np


def quantize(source: Path, target: Path, mixture: str) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mixture}")
    partial = target.with_suffix(".partial")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")
    partial.rename(target)


class Engine:
    def __init__(self, file: Path, threads: int, turn: int) -> None:
        self._model = llama_cpp.Llama(
            str(file),
            n_ctx=512,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=turn % 2 == 0,  # Either may be the faster.
            verbose=False,
        )

    def describe(self) -> str:
        features = llama_cpp.llama_print_system_info().decode().strip()
        if "AVX2 = 1" not in features and "NEON = 1" not in features:
            raise RuntimeError(f"llama.cpp was not compiled for this processor: {features}")
        return f"llama-cpp-python {llama_cpp.__version__}, {features}"

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """Greedy, without the package's own samplers, which take longer than an argmax."""
        self._model.reset()
        while True:
            self._model.eval(prompt)
            logits = llama_cpp.llama_get_logits_ith(self._model.ctx, -1)
            prompt = [int(np.ctypeslib.as_array(logits, (self._model.n_vocab(),)).argmax())]
            yield prompt[0]

    def compilations(self) -> int:
        return 0
