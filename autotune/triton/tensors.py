"""A small record of a tensor, from which one of the same layout and distribution can be made again."""

import hashlib
from typing import Any

from autotune.runners.python.arrays import bytes_of

# A tensor of up to this many elements is kept whole. Wide integers and booleans are often indices, offsets or
# masks, whose positions matter.
_WHOLE, _WHOLE_INDICES = 1 << 13, 1 << 22
# A larger tensor is made again by repeating this many draws. It is prime, so that rows differ.
_PERIOD = 1_048_573
_INTEGERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}


class TensorRecord:
    """The layout of a tensor, with its values or a sample of them. `digest` tells records apart."""

    def __init__(self, tensor: Any) -> None:
        import torch

        self._layout = tensor.dtype, tuple(tensor.shape), tensor.stride()
        self._on_host = tensor.is_cpu
        # Triton compiles another kernel for a pointer that is not a multiple of 16.
        self._offset = tensor.data_ptr() % 16
        data = bytes_of(tensor) if tensor.numel() else torch.empty(0, dtype=torch.uint8)
        bits = data.view(getattr(torch, _INTEGERS[min(tensor.element_size(), 8)]))
        are_indices = tensor.dtype in (torch.bool, torch.int16, torch.int32, torch.int64, torch.uint32)
        self._count = len(bits)
        if self._count > (_WHOLE_INDICES if are_indices else _WHOLE):
            places = torch.randint(self._count, (_WHOLE,), generator=torch.Generator().manual_seed(0))
            bits = bits[places.to(bits.device)]
        self._bits = bits.cpu().numpy().copy()
        self.is_whole = len(self._bits) == self._count
        described = repr((self._layout, self._offset, self._on_host)).encode()
        self.digest = hashlib.sha256(described + self._bits.tobytes()).hexdigest()

    def make(self, device: str) -> Any:
        """Return a new tensor. Unless the record is whole, its values are random draws from the sample."""
        import torch

        kept = torch.tensor(self._bits, device="cpu" if self._on_host else device)
        memory = kept.new_zeros(self._offset + self._bits.itemsize * self._count, dtype=torch.uint8)
        bits = memory[self._offset :].view(kept.dtype)
        period = min(self._count, _PERIOD)
        if self.is_whole:
            bits.copy_(kept)
        else:
            drawn = kept[torch.randint(len(kept), (period,), device=kept.device)]
            whole, rest = divmod(self._count, period)
            bits[: whole * period].view(whole, period).copy_(drawn)
            bits[whole * period :] = drawn[:rest]
        dtype, shape, strides = self._layout
        return bits.view(dtype).as_strided(shape, strides)
