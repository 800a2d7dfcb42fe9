"""Published models, against eager mode. Each must run wholly in Quorem."""

import copy

import pytest
import timm
import torch
import torchvision
import transformers
from comparison import assert_close, compiled, losses_of_training

TEXT = (
    "A lazy runtime builds a graph first, and computes it only when a result is read. "
    "By then it has seen every use of each value, so it can fuse a chain of operations into one "
    "loop, keep a row in the cache while it is normalised, and drop what nothing needs. "
)


def with_measured_statistics(model):
    """Random weights under untouched batch norms would shrink each layer's values to nothing."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.randn(2, 3, 224, 224))
    return model


IMAGE_MODELS = {
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenet_v2": lambda: with_measured_statistics(torchvision.models.mobilenet_v2()),
    "vit": lambda: timm.create_model("vit_small_patch16_224"),
    "swin": torchvision.models.swin_t,
}


@pytest.mark.parametrize("name", IMAGE_MODELS)
@torch.no_grad()
def test_image_models(name):
    model = IMAGE_MODELS[name]().eval()
    x = torch.randn(1, 3, 224, 224)
    assert_close(compiled(model, fullgraph=True)(x), model(x))


@torch.inference_mode()
def test_minilm_on_padded_batches_of_changing_sizes(log):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    fast = compiled(model)
    for lengths in (30, 9), (50, 120, 7), (200, 20, 90, 33, 5), (12, 70):
        batch = tokenizer([TEXT[:n] for n in lengths], padding=True, return_tensors="pt")
        assert_close(fast(**batch).to_tuple(), model(**batch).to_tuple())
    assert len(log.traces) == 2


@torch.no_grad()
def test_whispers_encoder():
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    x = torch.randn(1, 80, 3000) * 0.3
    assert_close(compiled(model)(x).last_hidden_state, model(x).last_hidden_state)


def test_gpt2_generates(log):
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()
    prompt = transformers.AutoTokenizer.from_pretrained(model.name_or_path)(
        TEXT[:45], return_tensors="pt"
    )
    options = {"max_new_tokens": 20, "return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(**prompt, **options)
    model.forward = compiled(model.forward)
    found = model.generate(**prompt, **options)
    assert_close((found.sequences, found.logits), (expected.sequences, expected.logits))
    assert len(log.traces) <= 3


def test_twenty_steps_of_fine_tuning_with_dropout():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).train()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    twin = copy.deepcopy(model)
    batches = []
    for step in range(20):
        texts = [TEXT[7 * (step + k) :][: 30 + 9 * k] for k in range(4)]
        texts[::2] = [text[::-1] for text in texts[::2]]
        batch = tokenizer(
            texts, padding="max_length", truncation=True, max_length=19, return_tensors="pt"
        )
        batches.append({**batch, "labels": torch.tensor([1, 0, 1, 0])})

    found, expected = (
        losses_of_training(
            each,
            lambda m, batch: m(**batch).loss,
            batches,
            torch.optim.AdamW(each.parameters(), 5e-5),
        )
        for each in (compiled(model), twin)
    )
    assert found == pytest.approx(expected, rel=1e-4)
    assert expected[-1] < 0.9 * expected[0]
