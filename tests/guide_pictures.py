"""Draws the guide's pictures. Run it as `python -m tests.guide_pictures`; the report's needs Chromium."""

import os
import subprocess
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnx.parser
import onnxruntime
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont

from tests.cli.command import succeed
from tests.support.checks import ROOT
from tests.tools.report.browser import chromium

FOLDER = ROOT / "docs/guide/pictures"


def by_pytorch(x, size, mode):
    return F.interpolate(torch.from_numpy(x)[None, None], (size, size), mode=mode)[0, 0].numpy()


def by_opencv(x, size, mode):
    flag = {"bilinear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}[mode]
    return cv2.resize(x, (size, size), interpolation=flag)


def by_onnxruntime(x, size, mode):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19]>
        resize (float[h, w] x) => (float[?, ?] y) <int64[2] sizes = {{{size}, {size}}}>
        {{ y = Resize <mode = "{mode.removeprefix("bi")}"> (x, , , sizes) }}""")
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def by_pillow(x, size, mode):
    return np.asarray(Image.fromarray(x).resize((size, size), Image.Resampling[mode.upper()]))


LIBRARIES = {"PyTorch": by_pytorch, "OpenCV": by_opencv, "onnxruntime": by_onnxruntime, "Pillow": by_pillow}


def draw_pixels():
    """Each panel is the library's own result, magnified by a whole factor."""
    side, gap, caption = 180, 12, 24
    y, x = np.indices((side, side)) - (side - 1) / 2
    rings = 127.5 + 127.5 * np.cos((x**2 + y**2) / 130)
    board = 40 + 180 * (np.indices((4, 4)).sum(0) % 2)
    rows = [(rings, 45, "bilinear"), (board, 10, "nearest")]

    sheet = Image.new(
        "L", (gap + (side + gap) * (1 + len(LIBRARIES)), (side + caption + gap) * len(rows)), 255
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, (source, size, mode) in enumerate(rows):
        panels = {f"Source, {len(source)} to {size} pixels": source}
        for name, resize in LIBRARIES.items():
            panels[f"{name}, {mode}"] = resize(source.astype(np.float32), size, mode)
        for column, (title, pixels) in enumerate(panels.items()):
            left, top = gap + (side + gap) * column, (side + caption + gap) * row + caption
            panel = Image.fromarray(pixels.round().astype(np.uint8))
            sheet.paste(panel.resize((side, side), Image.Resampling.NEAREST), (left, top))
            pen.text((left, top - 6), title, font=font, anchor="ls")
    sheet.save(FOLDER / "pixels.png", optimize=True)


# How often stages are made, their colour, and what each holds.
STAGES = [
    (
        "Once for the model",
        "#dbeafe",
        {
            "import": ["The model's ops, with", "its framework's rules"],
            "simplify": ["Constants folded, crops", "moved into the resize"],
            "fuse": ["Ops grouped into", "kernels"],
        },
    ),
    ("For each size", "#dcfce7", {"tile": ["Loops, tap tables", "and schedules"]}),
    ("For each kind of loop", "#fef3c7", {"llvm, asm, ptx": ["Code that serves", "many sizes"]}),
]


def draw_stages():
    width, gap, left, parts = 160, 30, 12, []
    for heading, colour, stages in STAGES:
        span = (width + gap) * len(stages) - gap
        parts.append(f'<text x="{left + span // 2}" y="22">{heading}</text>')
        parts.append(f'<path d="M{left} 38v-7h{span}v7" fill="none" stroke="#64748b"/>')
        for name, lines in stages.items():
            middle = left + width // 2
            if name != "import":
                parts.append(f'<path d="M{left - 26} 86h21m-6-5l6 5l-6 5" fill="none" stroke="#334155"/>')
            parts.append(f'<rect x="{left}" y="46" width="{width}" height="80" rx="6" fill="{colour}"/>')
            parts.append(f'<text x="{middle}" y="70" font-size="15" font-weight="bold">{name}</text>')
            parts += (f'<text x="{middle}" y="{93 + 18 * i}">{line}</text>' for i, line in enumerate(lines))
            left += width + gap
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left - gap + 12}" height="138"'
        ' font-family="sans-serif" font-size="12" text-anchor="middle">'
    )
    lines = [svg, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"]
    (FOLDER / "stages.svg").write_text("\n".join(lines))


def draw_report():
    with tempfile.TemporaryDirectory() as name:
        page, shot = Path(name, "report.html"), Path(name, "report.png")
        succeed(
            f"dump {ROOT}/examples/preprocess.json --shape image=1x1080x1920x3"
            f" --arch x86-64-v3 --threads 2 --html {page}"
        )
        command = [
            *chromium(Path(name)),
            "--hide-scrollbars",
            "--window-size=1280,805",
            f"--screenshot={shot}",
        ]
        subprocess.run([*command, page.as_uri()], capture_output=True, check=True)
        with Image.open(shot) as picture:
            above_the_stages = picture.crop((0, 0, 1280, 760)).convert("RGB")
        above_the_stages.quantize(128).save(FOLDER / "report.png", optimize=True)


if __name__ == "__main__":
    draw_pixels()
    draw_stages()
    draw_report()
