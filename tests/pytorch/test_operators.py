"""A quick part of the operator samples. `operator_samples.py` runs them for every operator."""

import pytest
import torch
from operator_samples import Outcome, name_of, op_db, outcomes

#: One or two of each kind of lowering.
NAMES = """
    add addmm amax arange bmm cat clamp constant_pad_nd cummax cumsum diagonal_scatter
    div.trunc_rounding fmod gather grid_sampler_2d index_add index_select lt masked_fill
    max.reduction_with_dim native_layer_norm nn.functional.adaptive_avg_pool2d
    nn.functional.avg_pool2d nn.functional.conv2d nn.functional.conv_transpose2d
    nn.functional.cross_entropy nn.functional.gelu nn.functional.group_norm
    nn.functional.interpolate.bilinear nn.functional.max_pool2d nn.functional.pad.reflect
    nn.functional.scaled_dot_product_attention scatter scatter_add scatter_reduce.amax slice_scatter
    softmax sort split to topk unfold var median where
""".split()  # noqa: SIM905
OPERATORS = {name_of(op): op for op in op_db}


@pytest.mark.falls_back
@pytest.mark.parametrize("name", NAMES)
def test_samples_match_eager_mode(name, log):
    assert set(outcomes(OPERATORS[name], torch.float32, 2)) == {(Outcome.QUOREM, "")}
    assert log.traces
    for outcome, note in outcomes(OPERATORS[name], torch.int64, 1):
        assert outcome is not Outcome.WRONG, note
