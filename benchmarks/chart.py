"""Draw the speed-ups that `python -m benchmarks --json` saved, as SVG."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import NamedTuple

from benchmarks.outcomes import Outcome, Results, mean_speedup
from benchmarks.report import thread_count

# Middle tones, since a page's background may be white or black, and an image cannot tell which.
_INK, _WIN, _LOSS = "#737d88", "#2f81d6", "#e0562d"
_NAMES_WIDTH, _AXIS_WIDTH, _LABELS_WIDTH, _GAP = 160, 210, 150, 16
_TOP, _ROW, _BAR, _BOTTOM = 64, 22, 14, 28
_PANEL_WIDTH = _AXIS_WIDTH + _LABELS_WIDTH + _GAP


class _Axis(NamedTuple):
    """From 2 ** low to 2 ** high."""

    low: int
    high: int

    def x(self, speedup: float) -> float:
        return _AXIS_WIDTH * (math.log2(speedup) - self.low) / (self.high - self.low)


def draw(results: Results) -> str:
    """One panel for each thread count. Bars start at 1x, so a loss is as long as the same win."""
    outcomes = [outcome for group in results.outcomes.values() for outcome in group]
    names = list(dict.fromkeys(outcome.workload for outcome in outcomes))
    powers = [math.log2(outcome.speedup) for outcome in outcomes if outcome.speedup]
    axis = _Axis(math.floor(min([-1, *powers])), math.ceil(max([1, *powers])))
    width, height = _NAMES_WIDTH + _PANEL_WIDTH * len(results.outcomes), _TOP + _ROW * len(names) + _BOTTOM
    title = f"Speed-up over the fastest peer whose answer agrees, on {results.processor}"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} '
        f'{height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        _text(8, 20, title, 'font-size="15" font-weight="bold"'),
        *(
            _text(_NAMES_WIDTH - 12, _baseline(row), name, 'text-anchor="end"')
            for row, name in enumerate(names)
        ),
    ]
    for number, (threads, group) in enumerate(results.outcomes.items()):
        lines.append(f'<g transform="translate({_NAMES_WIDTH + number * _PANEL_WIDTH} 0)">')
        lines += [*_panel(threads, group, names, axis), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(threads: int, outcomes: Sequence[Outcome], names: list[str], axis: _Axis) -> Iterator[str]:
    mean, bottom = mean_speedup(outcomes), _TOP + _ROW * len(names)
    heading = thread_count(threads) + (f": geometric mean {mean:.2f}x" if mean else "")
    yield _text(0, _TOP - 12, heading, 'font-weight="bold"')
    step = 1 if axis.high - axis.low <= 6 else 2  # or the labels would touch
    for power in range(axis.low, axis.high + 1):
        x = axis.x(2**power)
        weight = 'stroke-width="2"' if power == 0 else 'stroke-opacity="0.25"'
        yield f'<path d="M{x:.1f} {_TOP - 3}V{bottom + 3}" stroke="{_INK}" {weight}/>'
        if power % step == 0:
            bold = ' font-weight="bold"' * (power == 0)
            yield _text(x, bottom + 18, f"{2**power:g}x", f'font-size="11" text-anchor="middle"{bold}')
    for outcome in outcomes:
        yield from _bar(outcome, names.index(outcome.workload), axis)


def _bar(outcome: Outcome, row: int, axis: _Axis) -> Iterator[str]:
    baseline, speedup = _baseline(row), outcome.speedup
    if not speedup:
        reason = "our answer differs" if outcome.fastest_peer else "no peer agrees"
        yield _text(_AXIS_WIDTH + 8, baseline, reason, f'fill="{_LOSS}"')
        return
    colour = _WIN if speedup >= 1 else _LOSS
    left, right = sorted((axis.x(1), axis.x(speedup)))
    top = _TOP + _ROW * row + (_ROW - _BAR) // 2
    yield f'<rect x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="{_BAR}" fill="{colour}"/>'
    figure = f"{speedup:.{1 if speedup >= 10 else 2}f}x"
    yield _text(_AXIS_WIDTH + 46, baseline, figure, f'text-anchor="end" font-weight="bold" fill="{colour}"')
    yield _text(_AXIS_WIDTH + 54, baseline, str(outcome.fastest_peer), 'font-size="12"')


def _baseline(row: int) -> int:
    return _TOP + _ROW * row + _ROW // 2 + 4


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(text)}</text>'


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", metavar="JSON", help="one for each count of threads")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SVG")
    options = parser.parse_args(arguments)
    try:
        loaded = []
        for path in options.results:
            loaded.append(Results.load(path))
        outcomes = {threads: group for x in loaded for threads, group in x.outcomes.items()}
        options.output.write_text(draw(replace(loaded[0], outcomes=outcomes)))
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError):
        parser.error(f"{path} is not a file that `python -m benchmarks --json` wrote")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
