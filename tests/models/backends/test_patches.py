"""Module replacement preserves results, and the scoped patches are undone on exit."""

import warnings

import pytest
import torch
from torch import nn

from sensegraph.models.backends.patches import (
    replace_child_module,
    replace_slow_modules,
    suppress_stream_mismatch_warning,
)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="requires oneDNN")
def test_replacement_preserves_parameters_mode_output_and_random_state(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": True, "avx512_f": True})
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Linear(4, 4, bias=False)).eval()
    inputs, children, parameters = torch.randn(3, 4), list(model), dict(model.named_parameters())
    expected, random_state = model(inputs), torch.get_rng_state()
    replace_slow_modules(model)
    assert [type(child) for child in children] == [nn.Linear, nn.Dropout, nn.Linear]
    assert {type(child) for child in model}.isdisjoint({nn.Linear, nn.Dropout})
    assert [(name, id(value)) for name, value in model.named_parameters()] == [(name, id(value)) for name, value in parameters.items()]  # fmt: skip
    torch.testing.assert_close(model(inputs), expected)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_child_module_is_restored_after_exception():
    original, replacement = nn.Tanh(), nn.ReLU()
    model = nn.Sequential(original)
    with pytest.raises(KeyboardInterrupt), replace_child_module(model, "0", replacement):
        assert model[0] is replacement
        raise KeyboardInterrupt
    assert model[0] is original


def test_warning_filter_is_removed_on_exit():
    message = "The AccumulateGrad node's stream does not match"
    with warnings.catch_warnings(record=True, action="always") as recorded:
        with suppress_stream_mismatch_warning():
            warnings.warn(f"{message} inside", stacklevel=1)
        warnings.warn(f"{message} outside", stacklevel=1)
    assert [str(warning.message) for warning in recorded] == [f"{message} outside"]
