"""PyTorch's writes to an array that it has borrowed reach that array, or it cannot borrow it."""

import numpy as np
import pellucid as pel
import pytest
import torch


@pytest.mark.parametrize("view", [lambda x: x[::-1], lambda _: pel.from_dlpack(np.frombuffer(bytes(32)))])
def test_a_view_that_pytorch_cannot_share_is_refused_unless_a_copy_is_asked_for(view):
    x = pel.arange(4.0, device="cpu")
    for options in ({}, {"copy": False}):
        with pytest.raises(BufferError, match=r"PyTorch.*copy=True"):
            torch.from_dlpack(view(x), **options)
    assert torch.from_dlpack(view(x), copy=True).tolist() == view(x).tolist()
    torch.from_dlpack(x[1::2])[0] = 9
    assert x.tolist() == [0, 9, 2, 3]
