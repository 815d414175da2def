"""Compile a PyTorch module once, run it at two sizes, and compare it with eager PyTorch.

python examples/pytorch_model.py
"""

import torch
import torch.nn.functional as F

import resample_ir as rir


class Upsampler(torch.nn.Module):
    """Enlarges by a different factor on each axis, then applies a gain for each channel."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.9, 1.0, 1.1]).view(3, 1, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        enlarged = F.interpolate(image, scale_factor=[2.0, 3.0], mode="bicubic")
        return (enlarged * self.gain).clamp(0, 1)


def main() -> None:
    torch.manual_seed(0)
    model = Upsampler().requires_grad_(False)
    any_size = {"image": {2: torch.export.Dim("h"), 3: torch.export.Dim("w")}}
    graph = rir.from_torch(model, (torch.rand(1, 3, 32, 32),), dynamic_shapes=any_size)
    print(graph)

    module = rir.compile(graph)
    print(module.dump("tile"))

    for height, width in [(32, 32), (90, 125)]:
        image = torch.rand(1, 3, height, width)
        result, expected = module(image), model(image)
        torch.testing.assert_close(result, expected, rtol=0, atol=1e-5)
        print(f"{height}x{width}: within {(result - expected).abs().max():.1e} of eager PyTorch")


if __name__ == "__main__":
    main()
