"""Exports a real model, and saves what PyTorch makes of some inputs. This runs among the peers.

Usage: onnx_exports.py NAME FOLDER EXPORTER...
"""

import pickle
import sys
from pathlib import Path

import torch
import transformers

from bench.imported import modules

SENTENCES = [
    "A tensor is a node of a lazy graph.",
    "Reading one turns the graph behind it into kernels, and the buffers that they run on.",
    "No.",
    "Movement maps an output's coordinates to its input's, and what cancels is removed.",
]
TOKENS = {0: "batch", 1: "length"}


class Calling(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def images(model, *sizes, axes=None):
    return model, {"pixels": axes or {}}, [(torch.randn(*size),) for size in sizes]


def tokenized(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batches = SENTENCES[:2], SENTENCES[2:3], SENTENCES, [" ".join(SENTENCES * 3), "Yes."]
    encoded = [tokenizer(each, padding=True, return_tensors="pt") for each in batches]
    return [(each.input_ids, each.attention_mask) for each in encoded]


def resnet50():
    import timm

    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    axes = {0: "batch", 2: "height", 3: "width"}
    return images(model, (2, 3, 224, 224), (1, 3, 161, 203), axes=axes)


def mobilenet_v2():
    return images(modules.build("mobilenet_v2"), (1, 3, 224, 224))


def swin():
    return images(modules.build("swin_t"), (1, 3, 224, 224))


def vit():
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    return images(Calling(model, lambda model, x: model(x).logits), (1, 3, 224, 224))


def whisper_encoder():
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    return images(Calling(model, lambda model, x: model(x)[0]), (1, 80, 3000))


def detr():
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return images(Calling(model, lambda model, x: model(x)[:2]), (1, 3, 232, 301))


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = Calling(transformers.AutoModel.from_pretrained(name), lambda model, *x: model(*x)[0])
    return model, {"input_ids": TOKENS, "attention_mask": TOKENS}, tokenized(name)


def t5():
    def call(model, tokens, mask, answer):
        return model(tokens, mask, decoder_input_ids=answer, use_cache=False).logits

    name = "google-t5/t5-small"
    model = Calling(transformers.AutoModelForSeq2SeqLM.from_pretrained(name), call)
    cases = [(x, mask, x[:, : 3 + k].clone()) for k, (x, mask) in enumerate(tokenized(name)[:3])]
    return model, {"tokens": TOKENS, "mask": TOKENS, "answer": {0: "batch", 1: "steps"}}, cases


def distilgpt2():
    """With a cache of keys and values: a prompt, and then one token at a time."""

    def call(model, tokens, mask, past):
        cache = transformers.DynamicCache()
        for layer in range(len(past)):
            cache.update(past[layer, 0], past[layer, 1], layer)
        logits = model(tokens, cache, attention_mask=mask).logits
        return logits, torch.stack([torch.stack([x.keys, x.values]) for x in cache.layers])

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    model = Calling(model, call).eval()
    past, cases = torch.zeros(6, 2, 2, 12, 0, 64), []
    for length in (5, 3, 1, 1, 1, 1, 1):
        mask = torch.ones(2, past.shape[4] + length, dtype=torch.int64)
        cases.append((torch.randint(50000, (2, length)), mask, past))
        past = model(*cases[-1])[1]
    axes = {"tokens": {1: "length"}, "mask": {1: "total"}, "past": {4: "before"}}
    return model, axes, [cases[1], cases[0], *cases[2:]]


def main(name, folder, *exporters):
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model, axes, cases = globals()[name]()
    model.eval()
    for exporter in exporters:
        options = {"dynamo": False, "dynamic_axes": axes}
        if exporter == "dynamo":
            shapes = tuple(axes.values())
            options = {"dynamic_shapes": (shapes,) if isinstance(model, Calling) else shapes}
        path = Path(folder) / f"{exporter}.onnx"
        torch.onnx.export(model, cases[0], path, input_names=list(axes), verbose=False, **options)
    saved = []
    for case in cases:
        outputs = model(*case)
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        feed = {name: x.numpy() for name, x in zip(axes, case, strict=True)}
        saved.append((feed, [each.numpy() for each in outputs]))
    (Path(folder) / "cases.pickle").write_bytes(pickle.dumps(saved))


if __name__ == "__main__":
    main(*sys.argv[1:])
