import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from model_files import random_blocks, write_gguf
from support import Counters, assert_matches, numbered

import quorem as qm


@pytest.fixture
def holding(tmp_path):
    def load(**shapes):
        qm.save(tmp_path / "m", {name: numbered(*shape) for name, shape in shapes.items()})
        return qm.load(tmp_path / "m")

    return load


def faults(checkpoint, *arguments, **options):
    counters = Counters()
    with pytest.raises(qm.FormatError) as caught:
        checkpoint.expect(*arguments, **options)
    assert (counters.peak_bytes, counters.compilations) == (0, 0)
    heading, *lines = str(caught.value).split("\n  ")
    assert f"({len(lines)} fault" in heading
    return lines


def test_weights_come_back_with_their_roles(holding):
    checkpoint = holding(query=(6, 5), scale=(), filters=(2, 7, 1), mask0=(3,))
    declared = {"filters": "h ... 1", "query": "(h d) m: float32", "scale": ": float", "bias": "m"}
    weights = checkpoint.expect(declared, {"m": 5, "unused": 1}, optional=["bias"], ignore="mask*")
    assert list(weights) == ["filters", "query", "scale"]
    assert weights["query"].names == ("(h d)", "m")
    assert_matches(weights["query"].rearrange("h d m"), numbered(2, 3, 5))
    with pytest.raises(qm.RoleError):
        weights["query"] + qm.ones((6, 5)).named("(d h) m", h=2)


def test_every_fault_is_reported_at_once(tmp_path):
    tensors = {
        "output.weight": np.zeros((64, 100), np.float16),
        "query": numbered(30, 64),
        "norm": numbered(1, 64, dtype=np.int32),
        "packed": random_blocks(Kind.Q8_0),
        "exotic": random_blocks(Kind.Q8_K),
        "stray\n": numbered(2),
    }
    declared = {
        "embedding": "vocab d_model",
        "output.weight": "vocab d_model: float",
        "query": "(h d) d_model",
        "norm": "d_model: float",
        "packed": "3 d_model: float",
        "exotic": "_ _",
    }
    checkpoint = qm.load(write_gguf(tmp_path / "m.gguf", tensors))
    *lines, exotic, stray = faults(checkpoint, declared, {"vocab": 100, "d_model": 64, "h": 4})
    assert lines == [
        "embedding: missing, expected [vocab=100, d_model=64]",
        "output.weight: expected [vocab=100, d_model=64], got [64, 100] (transposed?)",
        "query: expected [(h=4 d), d_model=64], got [30, 64]",
        "norm: expected [d_model=64], got [1, 64]",
        "norm: expected float, got int32",
    ]
    assert exotic.startswith("exotic: is stored as Q8_K, which Quorem cannot decode")
    assert stray == r"stray\x0a: not expected, got float32 [2]"


def test_a_quantised_weight_stays_packed(tmp_path):
    checkpoint = qm.load(write_gguf(tmp_path / "m.gguf", {"w": random_blocks(Kind.Q4_K)}))
    weight = checkpoint.expect({"w": "rows m: float"}, {"m": 512})["w"]
    assert (weight.format, weight.names) == ("Q4_K", ("rows", "m"))


def test_a_size_is_bound_by_the_first_weight_that_fits(holding):
    checkpoint = holding(square=(2, 3), up=(8, 4), down=(4, 9))
    assert faults(checkpoint, {"square": "m m", "up": "f m", "down": "m f"}) == [
        "square: expected [m=4, m=4], got [2, 3]; m is from up",
        "down: expected [m=4, f=8], got [4, 9]; f is from up; m is from up",
    ]


def test_a_pack_waits_for_a_later_weight(holding):
    checkpoint = holding(query=(6,), slopes=(2,))
    weights = checkpoint.expect({"query": "(h d)", "slopes": "h"})
    assert weights["query"].rearrange("h d").shape == (2, 3)
    assert faults(checkpoint, {"query": "(h d)", "absent": "h", "slopes": "_"}) == [
        "absent: missing, expected [h]"
    ]
    with pytest.raises(qm.RoleError, match="the weight query: the sizes in this pack are not"):
        checkpoint.expect({"query": "(h d)", "slopes": "_"})


def test_an_optional_weight_that_is_there_is_checked(holding):
    assert faults(holding(bias=(3,)), {"bias": "m"}, {"m": 4}, optional=["b*"]) == [
        "bias: expected [m=4], got [3]"
    ]


@pytest.mark.parametrize(
    ("declared", "sizes", "error", "message"),
    [
        ({"w": "(a"}, {}, qm.RoleError, "the weight w"),
        ({"w": "a: flaot"}, {}, qm.RoleError, "expected a dtype"),
        ({"w": (3,)}, {}, TypeError, "the roles of w must be a string, not tuple"),
        ({"w": "a"}, {"a": -3}, qm.ShapeError, "a=-3"),
    ],
)
def test_a_malformed_contract(holding, declared, sizes, error, message):
    with pytest.raises(error, match=message):
        holding(w=(3,)).expect(declared, sizes)
