import runpy
from pathlib import Path

import numpy as np
import pytest

import quorem as qm

PATH = Path(__file__).parents[2] / "examples" / "attention_roles.py"
EXAMPLE = runpy.run_path(str(PATH))


def test_the_correct_block_matches_numpy():
    inputs = EXAMPLE["make_inputs"]()
    x, wq, wk, wv, wo = (tensor.numpy().astype(np.float64) for tensor in inputs)
    q = (x @ wq).reshape(4, 4, 2, 2, 4)
    k, v = ((x @ w).reshape(4, 4, 2, 4) for w in (wk, wv))
    weights = np.exp(np.einsum("btkgd,bskd->bkgts", q, k) / 2)
    weights /= weights.sum(-1, keepdims=True)
    expected = np.einsum("bkgts,bskd->btkgd", weights, v).reshape(4, 4, 16) @ wo
    found = EXAMPLE["attention"](*inputs)
    assert found.names == ("b", "t", "m")
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("fault", EXAMPLE["FAULTS"])
def test_each_fault_is_caught_at_its_line(fault):
    guilty = PATH.read_text().splitlines().index(f'    if fault == "{fault}":') + 2
    with pytest.raises(qm.RoleError, match=f"at attention_roles.py:{guilty}\\b"):
        EXAMPLE["attention"](*EXAMPLE["make_inputs"](), fault)
    # No shape tells.
    unchecked = EXAMPLE["attention"].__wrapped__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            qm.Tensor, "rearrange", lambda x, _: x.reshape(4, 4, 2, 4).permute(0, 2, 1, 3)
        )
        assert unchecked(*EXAMPLE["make_inputs"](), fault).shape == (4, 4, 16)


def test_it_runs(capsys):
    EXAMPLE["main"]()
    assert capsys.readouterr().out.count("expected") >= 4
