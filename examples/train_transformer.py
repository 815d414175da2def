"""Train a small spatial transformer, through compiled resampling, to recover a 3-D affine transform."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import resample_ir as rir

TRUTH = torch.tensor([[[0.95, 0.15, -0.05, 0.08], [-0.12, 0.9, 0.1, -0.06], [0.05, -0.1, 1.05, 0.1]]])


def warped(volume: Tensor, theta: Tensor) -> Tensor:
    grid = F.affine_grid(theta, list(volume.shape), align_corners=False)
    return F.grid_sample(volume, grid, padding_mode="border", align_corners=False)


class Transformer(nn.Module):
    """Looks at a volume and its target, and moves the first onto the second."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.offsets = nn.Linear(2 * 3**3, 16), nn.Linear(16, 12)
        for parameter in self.offsets.parameters():  # so that it starts at the identity
            nn.init.zeros_(parameter)

    def forward(self, volume: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        summary = F.adaptive_avg_pool3d(torch.cat([volume, target], 1), 3).flatten(1)
        theta = torch.eye(3, 4) + self.offsets(self.hidden(summary).tanh()).view(-1, 3, 4)
        return warped(volume, theta), theta


def train(steps: int = 200) -> Tensor:
    torch.manual_seed(0)
    volume = F.interpolate(torch.randn(1, 1, 6, 6, 6), size=(32, 32, 32), mode="trilinear")
    target, model = warped(volume, TRUTH), Transformer()
    module = rir.compile(rir.from_torch(model, (volume, target)))  # it reads the model's live parameters
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for step in range(steps):
        optimizer.zero_grad()
        moved, theta = module(volume, target)
        loss = F.mse_loss(moved, target)
        loss.backward()
        optimizer.step()
        if step % 40 == 0:
            print(f"step {step:3}: loss {loss.item():.6f}")
    return theta.detach()


if __name__ == "__main__":
    print(f"The largest error in the recovered matrix is {(train() - TRUTH).abs().max():.5f}")
