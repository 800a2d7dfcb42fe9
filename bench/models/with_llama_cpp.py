"""llama.cpp, through llama-cpp-python. It runs in the peers' environment, without Quorem."""

import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from llama_cpp._ggml import libggml
from numpy.typing import NDArray


def quantize(source: Path, target: Path, mixture: str) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    kind = "ALL_F32" if mixture == "F32" else f"MOSTLY_{mixture}"
    options.ftype, options.allow_requantize = getattr(llama_cpp, f"LLAMA_FTYPE_{kind}"), True
    partial = target.with_suffix(".partial")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")
    partial.rename(target)


def blocks_of(values: NDArray[np.float32], kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    """A row of bytes for each block."""
    size, length = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.empty((len(values) // size, length), np.uint8)
    start, rows, columns = map(ctypes.c_int64, (0, len(blocks), size))
    libggml.ggml_quantize_chunk(int(kind), values.ctypes, blocks.ctypes, start, rows, columns, None)
    return blocks


class Engine:
    def __init__(self, file: Path, threads: int, variant: int) -> None:
        self._model = llama_cpp.Llama(
            str(file),
            n_ctx=512,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=variant == 0,  # Either may be the faster.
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
            prompt = [self._likeliest(self._model.ctx, -1)]
            yield prompt[0]

    def generate_together(self, prompts: Sequence[Sequence[int]]) -> Iterator[object]:
        """Each step is one `llama_decode` of a token from every sequence, as in its server."""
        options = type(self._model.context_params).from_buffer_copy(self._model.context_params)
        options.n_seq_max, options.n_ctx = len(prompts), 256 * len(prompts)
        context = llama_cpp.llama_init_from_model(self._model.model, options)
        batch = llama_cpp.llama_batch_init(sum(map(len, prompts)), 0, 1)
        starts = [0] * len(prompts)
        while True:
            lasts, row = [], 0
            for number, prompt in enumerate(prompts):
                for at, token in enumerate(prompt):
                    batch.token[row], batch.pos[row] = token, starts[number] + at
                    batch.n_seq_id[row], batch.seq_id[row][0] = 1, number
                    batch.logits[row] = at == len(prompt) - 1
                    row += 1
                lasts.append(row - 1)
                starts[number] += len(prompt)
            batch.n_tokens = row
            if llama_cpp.llama_decode(context, batch) != 0:
                raise RuntimeError("llama.cpp could not decode a batch")
            prompts = [[self._likeliest(context, last)] for last in lasts]
            yield prompts

    def _likeliest(self, context: object, row: int) -> int:
        logits = llama_cpp.llama_get_logits_ith(context, row)
        return int(np.ctypeslib.as_array(logits, (self._model.n_vocab(),)).argmax())

    def compilations(self) -> int:
        return 0
