"""Make thumbnail.onnx, which fits an RGB image of any size into 256x256 and keeps its aspect ratio.

python examples/make_onnx.py [OUTPUT]
"""

import sys
from pathlib import Path

import onnx

THUMBNAIL = """
<ir_version: 9, opset_import: ["" : 19]>
thumbnail (uint8[1, h, w, 3] image) => (uint8[1, ?, ?, 3] small)
<int64[2] box = {256, 256}, float black = {0}, float white = {255}>
{
    pixels = Cast <to = 1> (image)
    [shrink] resized = Resize <
        mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1,
        axes = [1, 2], keep_aspect_ratio_policy = "not_larger"
    > (pixels, , , box)
    clipped = Clip (resized, black, white)
    rounded = Round (clipped)
    small = Cast <to = 2> (rounded)
}
"""

if __name__ == "__main__":
    model = onnx.parser.parse_model(THUMBNAIL)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("thumbnail.onnx"))
