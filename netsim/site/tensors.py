"""PyTorch's tensors as arrays, and back. Only a program that has imported PyTorch can have any."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


class Bfloat16(np.ndarray):
    """numpy has no such type, so these are float32 values that count as two bytes each."""

    @property
    def nbytes(self) -> int:
        return 2 * self.size


def is_torch(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(x: Any) -> np.ndarray:
    """As `np.asarray`, also for a tensor that needs gradients, is on a GPU, or is in bfloat16."""
    if not is_torch(x):
        return np.asarray(x)
    if x.dtype is sys.modules["torch"].bfloat16:
        return x.float().numpy(force=True).view(Bfloat16)
    return x.numpy(force=True)


def form_of(x: Any) -> Any:
    """What `in_form` needs to make another like it: an empty tensor, or None for an array."""
    return x.detach().new_empty(0) if is_torch(x) else None


def in_form(values: Any, form: Any) -> Any:
    """As a tensor of that type and on that device. A mean of counters is rounded."""
    if form is None:
        return values
    whole = not (form.is_floating_point() or form.is_complex())
    return form.new_tensor(np.asarray(np.rint(values) if whole else values))
