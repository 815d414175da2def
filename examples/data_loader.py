"""A training loader for JPEG files, with torchvision's transforms and with `rir.jit`. It times both.

python examples/data_loader.py photos/*.jpg --workers 2

The two loaders share the decoder and the random draws, and give the same batches.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import resample_ir as rir

SIDE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

Crop = tuple[int, int, int, int]  # top, left, height, width
Sample = tuple[np.ndarray, Crop, bool]  # an HWC image, its crop, and whether to flip it


class Photos(Dataset[Sample]):
    """It draws each crop and flip, and leaves the pixels to the batch."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        with Image.open(self.paths[index]) as picture:
            crop = v2.RandomResizedCrop.get_params(picture, [0.08, 1], [3 / 4, 4 / 3])
            image = np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))
        return image, crop, bool(torch.rand(1) < 0.5)


def with_torchvision(samples: Sequence[Sample]) -> torch.Tensor:
    def prepared(image: np.ndarray, crop: Crop, flip: bool) -> torch.Tensor:
        x = F.resized_crop(torch.from_numpy(image).permute(2, 0, 1), *crop, [SIDE, SIDE])
        x = F.to_dtype(F.horizontal_flip(x) if flip else x, torch.float32, scale=True)
        return F.normalize(x, MEAN.tolist(), STD.tolist())

    return torch.stack([prepared(*sample) for sample in samples])


@rir.jit(threads=1)  # the loader's workers already take the cores
def prepare(image: np.ndarray, crop: Crop, flip: bool) -> np.ndarray:
    top, left, height, width = crop
    x = rir.resize(image[top : top + height, left : left + width], (SIDE, SIDE), axes=(0, 1), antialias=True)
    x = x[:, ::-1] if flip else x
    return ((x.astype(np.float32) * (1 / 255) - MEAN) / STD).transpose(2, 0, 1)


def with_resample_ir(samples: Sequence[Sample]) -> torch.Tensor:
    images, crops, flips = zip(*samples, strict=True)
    return prepare.map(images, crops, flips, out=torch.empty(len(samples), 3, SIDE, SIDE))


def timed_epochs(
    photos: Photos, collate: Callable[..., Any], workers: int, epochs: int
) -> tuple[float, torch.Tensor]:
    """Images a second in the last epoch, and its last batch. The first pays for the start of each worker."""
    torch.manual_seed(0)
    loader = DataLoader(photos, 32, num_workers=workers, collate_fn=collate, persistent_workers=workers > 0)
    for _ in range(epochs):
        start = time.perf_counter()
        for batch in loader:  # noqa: B007
            pass
    return len(photos) / (time.perf_counter() - start), batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--repeat", type=int, default=1, help="how often an epoch has each file")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    photos = Photos(arguments.files * arguments.repeat)
    theirs, expected = timed_epochs(photos, with_torchvision, arguments.workers, epochs=2)
    ours, batch = timed_epochs(photos, with_resample_ir, arguments.workers, epochs=2)
    torch.testing.assert_close(batch, expected)
    print(f"torchvision: {theirs:.0f} images/s; resample_ir: {ours:.0f} images/s; {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
