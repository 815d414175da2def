"""Draw test_card.png, a picture in which the faults of a resize are easy to see.

python examples/make_image.py [OUTPUT]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 360, 480


def draw() -> Image.Image:
    y, x = np.indices((HEIGHT, WIDTH))
    # Flat bars show swapped channels, and ringing at their edges.
    bars = np.array([(r, g, b) for g in (225, 30) for r in (225, 30) for b in (225, 30)], np.uint8)
    pixels = bars[x * len(bars) // WIDTH]
    # A ramp along the bottom shows a flip.
    ramp = y >= HEIGHT - 40
    pixels[ramp] = (x * 256 // WIDTH)[ramp, None]
    # Rings that get finer towards the rim show aliasing, as rings that should not be there.
    radius_squared = (x - WIDTH // 2) ** 2 + (y - 160) ** 2
    disc = radius_squared < 130**2
    pixels[disc] = np.where(radius_squared // 400 % 2, 30, 225)[disc, None]
    return Image.fromarray(pixels)


if __name__ == "__main__":
    draw().save(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("test_card.png"))
