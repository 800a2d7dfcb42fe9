"""Every C++ include leads to the same layer or to an earlier one."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
#: In order. The folders of one row may not include each other.
LAYERS = [
    ["symbolic/process"],
    ["symbolic"],
    ["symbolic/prover"],
    ["codegen/ir"],
    ["codegen/passes"],
    ["codegen/math"],
    ["codegen/schedule/common"],
    ["codegen/schedule/cpu", "codegen/schedule/gpu"],
    ["codegen/schedule"],
    ["codegen/emit/common"],
    ["codegen/emit/c", "codegen/emit/native", "codegen/emit/spirv"],
    ["codegen/emit/x86"],
    ["backends"],
    ["core/ir"],
    ["core/compiler"],
    ["core/runtime"],
    ["core/tensor"],
    ["core/ops"],
    ["core/transforms"],
    ["core/nn", "core/io"],
    ["viz"],
    ["python/bindings"],
]
RANKS = {folder: rank for rank, row in enumerate(LAYERS) for folder in row}
#: A public header belongs to the layer that defines its names. Those not listed are of the ops.
PUBLIC = {
    "core/ir": "shape",
    "core/tensor": "device dtype_functions scalar tensor",
    "core/transforms": "debug gradients jit transforms",
    "core/nn": "nn optimizers",
    "core/io": "checkpoint export metadata",
    "viz": "quorem",
}
SOURCES = sorted(
    path.relative_to(ROOT)
    for folder in ("symbolic", "codegen", "backends", "core", "viz", "python/bindings")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".h", ".cc")
)
#: By the name that an include gives.
HEADERS = {path.as_posix().rpartition("include/")[2]: path for path in SOURCES}


def layer_of(path):
    if path.is_relative_to("core/include"):
        return next(
            (layer for layer, names in PUBLIC.items() if path.stem in names.split()), "core/ops"
        )
    if path.is_relative_to("codegen/include"):
        return "codegen/ir"
    if path.name == "errors.h" and path.is_relative_to("symbolic"):
        return "symbolic/process"
    return next(folder for parent in path.parents if (folder := parent.as_posix()) in RANKS)


def backward_includes(path, text):
    layer = layer_of(path)
    included = (HEADERS[name] for name in re.findall(r'#include "(.*)"', text) if name in HEADERS)
    return [
        f"{path} includes {header}"
        for header in included
        if layer_of(header) != layer and RANKS[layer_of(header)] >= RANKS[layer]
    ]


def test_includes_run_one_way():
    assert {layer_of(path) for path in SOURCES} == RANKS.keys()
    found = [
        line for path in SOURCES for line in backward_includes(path, (ROOT / path).read_text())
    ]
    assert found == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("core/runtime/realize.cc", "quorem/tensor.h"),
        ("core/tensor/primitives.cc", "core/transforms/jit/trace.h"),
        ("codegen/schedule/cpu/scheduler.cc", "codegen/schedule/gpu/schedule.h"),
    ],
)
def test_one_that_does_not_is_found(source, header):
    assert len(backward_includes(Path(source), f'#include "{header}"')) == 1
