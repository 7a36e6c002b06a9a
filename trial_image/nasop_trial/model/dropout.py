"""Dropout that is cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class Dropout(nn.Dropout):
    """On a CPU torch draws a whole number for each value, which costs a small network a tenth of
    its time. This cuts each draw in four, so the rate is rounded to a multiple of 2 ** -16."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.p and inputs.is_cpu):
            return super().forward(inputs)
        count, dropped = inputs.numel(), min(round(self.p * _LEVELS), _LEVELS - 1)
        bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = bits.numpy().view(np.uint16)[:count] >= dropped
        scales = torch.from_numpy(kept * np.float32(_LEVELS / (_LEVELS - dropped)))
        return inputs * scales.view(inputs.shape).to(inputs.dtype)
