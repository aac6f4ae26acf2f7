"""The key-value cache: what a layer worked out about earlier tokens, kept for the next one."""

from torch import Tensor


class LayerCache:
    """No token looks ahead, so its keys and values never change. Compute them once."""

    def __init__(self, context: int) -> None:
        self.context = context
        self.length = 0

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add the new positions' keys and values, and return those of every position so far."""
        batch, heads, new, head_width = keys.shape
        if self.length == 0:
            self.keys = keys.new_empty(batch, heads, self.context, head_width)
            self.values = values.new_empty(batch, heads, self.context, head_width)
        start, self.length = self.length, self.length + new
        self.keys[:, :, start : self.length] = keys
        self.values[:, :, start : self.length] = values
        return self.keys[:, :, : self.length], self.values[:, :, : self.length]
