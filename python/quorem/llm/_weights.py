"""Reading and checking a model's weights, and bringing those of every kind of file to one form."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import quorem as qm
from quorem import Tensor
from quorem.llm._config import Specification

#: Weights by their GGUF names. A matrix's roles (axis names) tell its inputs from its outputs.
Weights = dict[str, Tensor]

#: The axes of each weight, with its outputs before its inputs. Those not listed are norms.
_AXES = {
    "token_embd": ("vocab", "d_model"),
    "position_embd": ("context", "d_model"),
    "output": ("vocab", "d_model"),
    "attn_q": ("(kv g d)", "d_model"),
    "attn_k": ("(kv d)", "d_model"),
    "attn_v": ("(kv d)", "d_model"),
    "attn_qkv": ("qkv", "d_model"),
    "attn_q_norm": ("d",),
    "attn_k_norm": ("d",),
    "attn_output": ("d_model", "(kv g d)"),
    "ffn_gate": ("d_hidden", "d_model"),
    "ffn_up": ("d_hidden", "d_model"),
    "ffn_gate_up": ("(half d_hidden)", "d_model"),
    "ffn_down": ("d_model", "d_hidden"),
    "ffn_gate_inp": ("expert", "d_model"),
    "ffn_gate_exps": ("expert", "d_hidden", "d_model"),
    "ffn_up_exps": ("expert", "d_hidden", "d_model"),
    "ffn_down_exps": ("expert", "d_model", "d_hidden"),
    "ssm_in": ("(half d_hidden)", "d_model"),
    "ssm_conv1d": ("d_hidden", "tap"),
    "ssm_x": ("selection", "d_hidden"),
    "ssm_dt": ("d_hidden", "rank"),
    "ssm_a": ("d_hidden", "state"),
    "ssm_d": ("d_hidden",),
    "ssm_out": ("d_model", "d_hidden"),
}
#: The weights whose names do not end in `.weight`.
_BARE = ("ssm_a", "ssm_d")
#: The matrices that llama.cpp's quantiser also leaves as floats.
_NEVER_QUANTISED = ("position_embd", "ffn_gate_inp", "ssm_conv1d", "ssm_a")

#: What a checkpoint may also hold: RoPE's tables and attention's masks, which follow from its
#: options, and the parts of Gemma 3 that read images.
_UNUSED = ["rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"]
_UNUSED += ["*.rotary_emb.inv_freq", "*vision_tower.*", "*multi_modal_projector.*"]
_UNUSED += [
    f"*.{block}.{mask}" for block in ("attn", "attention") for mask in ("bias", "masked_bias")
]


class _Source(NamedTuple):
    """Where a weight is in the file. transformers keeps each expert apart, under several names."""

    names: list[str]
    axes: tuple[str, ...]


def _sizes(specification: Specification) -> dict[str, int]:
    config, state_space = specification.config, specification.state_space
    sizes = {"vocab": config.vocab, "context": config.context, "half": 2, "one": 1}
    sizes |= {"d_model": config.d_model, "d_hidden": config.d_hidden}
    if state_space:
        return {**sizes, **state_space, "selection": state_space["rank"] + 2 * state_space["state"]}
    sizes |= {"kv": config.kv_heads, "g": config.heads // config.kv_heads, "d": config.d_head}
    sizes["qkv"] = (config.heads + 2 * config.kv_heads) * config.d_head
    return sizes | ({"expert": config.experts} if config.experts else {})


def _sources(
    checkpoint: qm.Checkpoint, specification: Specification, stems: Mapping[str, str]
) -> Iterator[tuple[str, _Source]]:
    """The weight and the bias of each of `stems`, which gives their names in the file."""
    family, is_gguf = specification.family, checkpoint.format == "gguf"
    for name, stem in stems.items():
        axes = stored = _AXES.get(name, ("d_model",))
        names = [stem if name in _BARE else f"{stem}.weight"]
        if "{}" in stem:
            count = min(specification.config.experts, len(checkpoint) + 1)
            names, stored = list(map(names[0].format, range(count))), axes[1:]
        elif name == "ssm_conv1d" and not is_gguf:
            stored = ("d_hidden", "one", "tap")
        elif family.transposed and name in family.layer:
            stored = axes[::-1]
        yield f"{name}.weight", _Source(names, stored)
        # GGUF has no option for biases: a linear layer has one if the file does.
        is_found = (
            is_gguf and len(axes) == 2 and "embd" not in name and f"{stem}.bias" in checkpoint
        )
        if is_found or name in specification.biases or ("norm" in name and family.norm == "layer"):
            yield f"{name}.bias", _Source([f"{stem}.bias"], axes[:1])


def _stems(checkpoint: qm.Checkpoint, specification: Specification) -> list[dict[str, str]]:
    """The file's names for the weights outside the layers, and for each layer's."""
    family = specification.family
    if checkpoint.format == "gguf":
        ends = {name: name for name in [*family.ends, "output"]}
        stack, layer = (
            "blk",
            {name: family.renamed_in_gguf.get(name, name) for name in family.layer},
        )
    else:
        # A model that was saved without its head has no root.
        roots = [
            root
            for root in (*family.roots, "")
            if any(f"{root}{stem}.weight" in checkpoint for stem in family.ends.values())
        ]
        root = (roots or family.roots)[0]
        heads = [head for head in family.heads if f"{head}.weight" in checkpoint]
        ends = {name: root + stem for name, stem in family.ends.items()}
        ends["output"] = (heads or family.heads)[0]
        stack, layer = root + family.stack, dict(family.layer)
    # The count of layers is capped, so that a corrupt one cannot list missing weights without end.
    per_layer = 1 if checkpoint.format == "gguf" else max(specification.config.experts, 1)
    numbers = range(min(specification.config.layers, len(checkpoint) // per_layer + 1))
    return [ends, *({name: f"{stack}.{n}.{stem}" for name, stem in layer.items()} for n in numbers)]


def _as_in_gguf(name: str, parts: list[Tensor], specification: Specification) -> Tensor:
    """Makes the changes to a weight of transformers that llama.cpp's converter makes."""
    if name.endswith("_exps.weight"):
        return qm.stack(parts).named("expert ...").realize()
    (weight,) = parts
    if name == "ssm_conv1d.weight":
        return weight[:, 0].realize()
    if name == "ssm_a.weight":
        return (-qm.exp(weight.astype(qm.float32))).realize()
    if name.endswith("norm.weight") and specification.family.norm == "rms+1":
        return (weight.astype(qm.float32) + 1).realize()
    return weight


def _quantised(name: str, weight: Tensor, format: str) -> Tensor:
    stem, _, kind = name.rpartition(".")
    if kind != "weight" or weight.ndim < 2 or weight.format or stem in _NEVER_QUANTISED:
        return weight
    matrix = weight.T if weight.names[-1] == _AXES[stem][0] else weight
    try:
        return qm.quantize(matrix, format).realize()
    except qm.ShapeError:  # Its rows do not hold whole blocks.
        return weight


def read(
    checkpoint: qm.Checkpoint, specification: Specification, format: str | None
) -> tuple[Weights, list[Weights]]:
    """The weights outside the layers, and each layer's. Float matrices are rounded to `format`."""
    stems = _stems(checkpoint, specification)
    groups = [dict(_sources(checkpoint, specification, each)) for each in stems]
    # Tied embeddings may be stored once, under either name.
    embedding, output = (groups[0][f"{name}.weight"].names for name in ("token_embd", "output"))
    spare = embedding if output[0] in checkpoint and checkpoint.format != "gguf" else output
    found = checkpoint.expect(
        {
            name: " ".join(source.axes) + ": float"
            for group in groups
            for source in group.values()
            for name in source.names
        },
        sizes=_sizes(specification),
        optional=spare if specification.is_tied else [],
        ignore=_UNUSED,
    )

    def gather(name: str, source: _Source) -> Tensor:
        parts = [found[each] for each in source.names]
        weight = (
            parts[0] if checkpoint.format == "gguf" else _as_in_gguf(name, parts, specification)
        )
        return _quantised(name, weight, format) if format else weight

    ends, *layers = (
        {name: gather(name, source) for name, source in group.items() if source.names[0] in found}
        for group in groups
    )
    if "token_embd.weight" not in ends:
        ends["token_embd.weight"] = ends["output.weight"]
    ends.setdefault("output.weight", ends["token_embd.weight"])
    return ends, layers
