"""The models that are timed, and their inputs. This needs only NumPy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.workloads import Array

THROUGH_ONNX = ["quorem.onnx", "onnxruntime", "openvino"]
THROUGH_TORCH = ["quorem.torch", "torch", "torch.compile"]
#: Of training, whose losses are checked.
STEPS = 3


@dataclass(frozen=True)
class Problem:
    model: str
    #: Of the input: a batch of images or spectrograms, or else of tokens.
    shape: tuple[int, ...]
    is_training: bool = False
    #: `static` or `dynamic`, for a file that ONNX Runtime's tools have quantised to int8.
    quantization: str = ""

    @property
    def _stem(self) -> str:
        return self.model + f"_{self.quantization}_int8" * bool(self.quantization)

    def __str__(self) -> str:
        return f"{self._stem}{'_training' * self.is_training}:{','.join(map(str, self.shape))}"

    def runs_on(self, engine: str) -> bool:
        return not self.is_training if engine in THROUGH_ONNX else not self.quantization

    def onnx_file(self, folder: Path) -> Path:
        return folder / f"{self._stem}.onnx"

    def result_file(self, folder: Path) -> Path:
        return folder / f"{str(self).replace(':', '-')}.npy"

    def inputs(self) -> list[Array]:
        generator = np.random.default_rng(0)
        if len(self.shape) > 2:
            return [generator.standard_normal(self.shape, np.float32)]
        tokens = generator.integers(0, 1000, self.shape)
        if self.is_training:
            return [tokens]
        batch, length = self.shape
        unpadded = length - np.arange(batch) * (length // (2 * batch))
        return [tokens, (np.arange(length) < unpadded[:, None]).astype(np.int64)]


_IMAGE = 1, 3, 224, 224
INFERENCE = [
    Problem("resnet18", _IMAGE),
    Problem("resnet50", _IMAGE),
    Problem("mobilenet_v2", _IMAGE),
    Problem("minilm", (8, 128)),
    Problem("minilm", (1, 16)),
    Problem("vit_s16", _IMAGE),
    Problem("swin_t", _IMAGE),
    Problem("whisper_tiny_encoder", (1, 80, 3000)),
]
TRAINING = [Problem("gpt", (8, 128), True), Problem("resnet18", (8, 3, 112, 112), True)]
QUANTIZED = [
    Problem("resnet50", _IMAGE, quantization="static"),
    Problem("mobilenet_v2", _IMAGE, quantization="static"),
    Problem("minilm", (8, 128), quantization="dynamic"),
]
PROBLEMS = {str(problem): problem for problem in INFERENCE + TRAINING + QUANTIZED}
