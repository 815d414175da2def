"""A network that more than one test file splits."""

import torch
import torch.nn.functional as F
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(8, 2, 1)

    def forward(self, image):
        skip = F.relu(self.stem(F.avg_pool2d(image * 2 - 1, 1, divisor_override=2)))
        small = F.max_pool2d(skip, 2)
        large = F.interpolate(small, size=skip.shape[2:], mode="bilinear") * 0.5
        return self.head(torch.cat([large, skip], 1)).sigmoid().view(image.shape[0], -1)
