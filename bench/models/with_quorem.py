from collections.abc import Iterator, Sequence
from pathlib import Path

import quorem as qm
from quorem import _core, llm


class Engine:
    def __init__(self, file: Path, threads: int, variant: int) -> None:
        self._model = llm.load(file, device="cpu")
        self._model.tokenizer.encode("Its tables count, as they do in llama.cpp's memory.")

    def describe(self) -> str:
        return f"Quorem {qm.__version__}, {self._model.device.description}"

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        return self._model.generate(prompt, stop_tokens=())

    def generate_together(self, prompts: Sequence[Sequence[int]]) -> Iterator[object]:
        batch = llm.Batch(self._model, len(prompts))
        for key, prompt in enumerate(prompts):
            batch.add(key, prompt, stop_tokens=(), text=False)
        while True:
            if len(outputs := batch.step()) == len(prompts):
                yield outputs

    def compilations(self) -> int:
        return _core._statistics("cpu")["compilations"]
