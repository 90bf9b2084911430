"""Time and memory against size, as an SVG."""

import math
from collections.abc import Iterator, Sequence

from bed.util import Json

PANELS = {
    "seconds": "Seconds until all are ready",
    "cpuSeconds": "Operator's CPU seconds",
    "peakMiB": "Peak memory, MiB",
}
WIDTH, HEIGHT = 270, 210
LEFT, RIGHT, TOP, BOTTOM = 42, 248, 34, 168


def render(steps: Sequence[Json]) -> str:
    size = f'width="{WIDTH * len(PANELS)}" height="{HEIGHT}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">',
        f'<rect {size} fill="white"/>',
    ]
    for index, (field, title) in enumerate(PANELS.items()):
        points = [(step["bindings"], step[field]) for step in steps]
        lines += [f'<g transform="translate({index * WIDTH})">', *_panel(title, points), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(title: str, points: Sequence[tuple[int, float]]) -> Iterator[str]:
    highest = max(value for _, value in points)
    unit = 10 ** math.floor(math.log10(highest / 4))
    tick = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    ticks = math.ceil(highest / tick)

    def x(bindings: int) -> str:
        return f"{LEFT + (RIGHT - LEFT) * bindings / points[-1][0]:.1f}"

    def y(value: float) -> str:
        return f"{BOTTOM - (BOTTOM - TOP) * value / (tick * ticks):.1f}"

    yield f'<text x="{LEFT}" y="18" font-weight="bold">{title}</text>'
    for value in (tick * number for number in range(ticks + 1)):
        yield f'<path d="M{LEFT} {y(value)}H{RIGHT}" stroke="#ddd"/>'
        yield f'<text x="{LEFT - 6}" y="{y(value)}" dy="4" text-anchor="end">{value:g}</text>'
    line = " ".join(f"{x(bindings)},{y(value)}" for bindings, value in points)
    yield f'<polyline points="{line}" fill="none" stroke="#0b62a4" stroke-width="2"/>'
    for bindings, value in points:
        yield f'<circle cx="{x(bindings)}" cy="{y(value)}" r="3" fill="#0b62a4"/>'
        yield f'<text x="{x(bindings)}" y="{BOTTOM + 16}" text-anchor="middle">{bindings}</text>'
    yield f'<text x="{(LEFT + RIGHT) // 2}" y="{HEIGHT - 8}" text-anchor="middle">Bindings</text>'
