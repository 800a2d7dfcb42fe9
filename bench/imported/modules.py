"""Each model as its own library defines it, with seeded random weights, and its ONNX file.

Only the peers' environment has what this imports.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from bench.imported.problems import INFERENCE


class _FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a model of `transformers` positional inputs and one tensor as its result."""

    def __init__(self, model: Any, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _torchvision(name: str) -> Any:
    import torchvision

    model = torchvision.models.get_model(name)
    # With the initial statistics, a deep network's activations vanish or explode.
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 224, 224)], model)
    return model


def _vit_s16() -> Any:
    import timm

    return timm.create_model("vit_small_patch16_224")


def _minilm() -> Any:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    return _FirstOutput(BertModel(config, add_pooling_layer=False), "input_ids", "attention_mask")


def _whisper_tiny_encoder() -> Any:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6)
    config._attn_implementation = "sdpa"
    return _FirstOutput(WhisperEncoder(config), "input_features")


def _gpt() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=4096, n_positions=128, n_embd=256, n_layer=4, n_head=4)
    config.update({"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "use_cache": False})
    return _FirstOutput(GPT2LMHeadModel(config), "input_ids")


_BUILDERS: dict[str, Callable[[], Any]] = {
    "vit_s16": _vit_s16,
    "minilm": _minilm,
    "whisper_tiny_encoder": _whisper_tiny_encoder,
    "gpt": _gpt,
}


def build(name: str) -> Any:
    torch.manual_seed(0)
    return (_BUILDERS[name]() if name in _BUILDERS else _torchvision(name)).eval()


def export(path: Path) -> None:
    """Writes the model that `path` is named after. Batches of tokens may have any shape."""
    problem = next(each for each in INFERENCE if each.model == path.stem)
    inputs = tuple(map(torch.from_numpy, problem.inputs()))
    varying = {0: "batch", 1: "length"}
    shapes = ((varying,) * len(inputs),) if len(problem.shape) == 2 else None
    unfinished = path.with_suffix(".part")
    torch.onnx.export(
        build(path.stem),
        inputs,
        unfinished,
        dynamic_shapes=shapes,
        external_data=False,
        verbose=False,
    )
    unfinished.rename(path)
