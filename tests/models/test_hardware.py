import pytest
import torch

from spacy_pu_ner.models.hardware import get_compute_dtype


@pytest.mark.parametrize(
    ("capabilities", "has_acl", "expected"),
    [
        ({"avx512_bf16": True}, False, torch.bfloat16),
        ({"avx512_bf16": False}, False, torch.float32),
        ({"bf16": True}, True, torch.bfloat16),
        ({"bf16": True}, False, torch.float32),
    ],
)
def test_bfloat16_needs_native_support(capabilities, has_acl, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.mkldnn, "is_acl_available", lambda: has_acl)
    assert get_compute_dtype() is expected
