"""The attention component of Liu et al., "End-to-End Comparative Attention Networks for Person Re-identification".

Numbers in brackets are the paper's equations. The losses [2] and [4] are in training/losses.py.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

Pooling = Literal["attention", "average", "max"]
BAND_WIDTH = 0.12
"""The standard deviation of a band at the start of training, as a fraction of the height."""


def build_initializer(input_size: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())


def make_band_logits(glimpses: int, rows: int, columns: int) -> Tensor:
    """Logits (glimpses, positions) that direct each glimpse to a horizontal band, from head to feet."""
    offsets = (torch.arange(rows) + 0.5) / rows - (torch.arange(glimpses)[:, None] + 0.5) / glimpses
    return (-0.5 * (offsets / BAND_WIDTH) ** 2).repeat_interleave(columns, 1)


class AttentionLstm(nn.Module):
    """Attends to a feature map `glimpses` times, and concatenates the hidden states of the steps in `joined`.

    `pooling` other than "attention" gives the paper's ablations, whose every glimpse is the same. `scan` goes beyond
    the paper: it gives each glimpse a learned bias on its attention logits.
    """

    def __init__(
        self,
        shape: Sequence[int],
        width: int,
        glimpses: int,
        joined: Sequence[int],
        pooling: Pooling,
        scan: bool = False,
    ) -> None:
        super().__init__()
        channels, rows, columns = shape
        uses_attention = pooling == "attention"
        self.glimpses, self.joined, self.pooling = glimpses, joined, pooling
        self.init_c = build_initializer(channels, width)
        self.init_h = build_initializer(channels, width)
        self.gates = nn.Linear(width + channels, 4 * width)  # M_i, M_f, M_o, M_g and their biases
        self.where = nn.Linear(width, rows * columns, bias=False) if uses_attention else None  # W
        self.scan = (
            nn.Parameter(make_band_logits(glimpses, rows, columns).flatten()) if uses_attention and scan else None
        )

    def compute_glimpses(self, feature_map: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The hidden state after each glimpse, and the attention map (N, positions) that each one used."""
        x = feature_map.flatten(2).transpose(1, 2)  # (N, positions, channels)
        mean = x.mean(1)
        c, h = self.init_c(mean), self.init_h(mean)  # [9], [10]
        a = x.amax(1) if self.pooling == "max" else mean
        states, attention_maps = [], []
        for step in range(self.glimpses):
            if self.where is not None:
                logits = self.where(h)  # [7]
                if self.scan is not None:
                    logits = logits + self.scan.view(self.glimpses, -1)[step]
                attention_maps.append(logits.softmax(1))
                a = (attention_maps[-1].unsqueeze(1) @ x).squeeze(1)  # [8]
            i, f, o, g = self.gates(torch.cat([h, a], 1)).unflatten(1, (4, -1)).unbind(1)  # [6]
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        return states, attention_maps

    def forward(self, feature_map: Tensor) -> Tensor:
        """R of [11]. `EmbedderNetwork` scales it to unit length, which is [12]."""
        states, _ = self.compute_glimpses(feature_map)
        return torch.cat([states[step - 1] for step in self.joined], 1)
