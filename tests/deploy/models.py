"""Small PyTorch models with weights. They have a module of their own so that spawned workers find them."""

import torch
import torch.nn.functional as F


class Vignette(torch.nn.Module):
    """Compiles whole. One weight is too large to be stored as text, and one is not."""

    def __init__(self):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.mask = torch.nn.Parameter(torch.rand(12, 20, generator=generator), requires_grad=False)
        self.register_buffer("bias", torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1))

    def forward(self, image):
        return F.interpolate(image, size=(12, 20), mode="bilinear") * self.mask + self.bias


class Network(Vignette):
    """Is split, since its convolution stays in PyTorch."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 3, padding=1).requires_grad_(False)

    def forward(self, image):
        return super().forward(self.conv(image))


def image(seed=0):
    return torch.rand(1, 3, 9, 14, generator=torch.Generator().manual_seed(seed))


def assert_close(result, expected):
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-5)


class Pipelines(torch.utils.data.Dataset):
    """Item `n` is what each of `modules` makes of image `n`."""

    def __init__(self, modules):
        self.modules = modules

    def __len__(self):
        return 4

    def __getitem__(self, seed):
        return [module(image(seed)) for module in self.modules]
