"""The thread that steps the batch, and hands each output to whoever waits for it."""

import threading
from collections.abc import Callable, Sequence
from typing import cast

from quorem.llm import Batch, Model, Output
from quorem.llm._continuation import Options

#: Is given a sequence's outputs, in the engine's thread. It is also that sequence's key.
Listener = Callable[[Output], object]

#: How many prompts are kept for their prefixes. Each takes as much memory as a running sequence.
_PROMPTS = 4


class Engine:
    def __init__(self, model: Model, size: int) -> None:
        self._batch = Batch(model, size, prompts=min(size, _PROMPTS))
        self._has_work = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="quorem serve", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        self._has_work.set()
        self._thread.join()

    def add(self, listener: Listener, prompt: Sequence[int], options: Options) -> None:
        self._batch.add(listener, prompt, **options)
        self._has_work.set()

    def remove(self, listener: Listener) -> None:
        self._batch.remove(listener)

    def _run(self) -> None:
        while not self._is_closed:
            if not self._batch:
                self._has_work.wait()
                self._has_work.clear()
                continue
            try:
                outputs = self._batch.step()
            except Exception as error:  # A step that all share has failed, as for want of memory.
                outputs = [(key, Output(finish_reason="error", error=error)) for key in self._batch]
                for key, _ in outputs:
                    self._batch.remove(key)
            for key, output in outputs:
                cast(Listener, key)(output)
