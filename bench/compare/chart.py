"""Draws Brine's speed over its best peer's, as bars on a logarithmic axis, in SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from results import RowResult

WIDTH_PX = 900
LABELS_END_PX = 290
PLOT_START_PX = 345
PLOT_END_PX = 650
PEERS_START_PX = 712
TOP_PX = 62
LINE_PX = 24
BAR_PX = 14

# It paints its own ground, as the page's theme may not be the one that the browser reports.
STYLE = """
svg { font: 13px system-ui, sans-serif }
.ground { fill: #ffffff } text { fill: #1f2328 } .faint { fill: #59636e }
.grid { stroke: #d1d9e0 } .even { stroke: #59636e }
.ahead { fill: #0969da } .behind { fill: #bc4c00 }
@media (prefers-color-scheme: dark) {
  .ground { fill: #0d1117 } text { fill: #f0f6fc } .faint { fill: #9198a1 }
  .grid { stroke: #3d444d } .even { stroke: #9198a1 }
  .ahead { fill: #4493f8 } .behind { fill: #f0883e }
}
"""


@dataclass
class Bar:
    title: str
    peer: str
    speed_ratio: float


def bars_of(results: Sequence[RowResult]) -> list[Bar]:
    """For the last comparison of each row, which is the one with the most threads."""
    bars = []
    for comparison in (each for result in results for each in result.comparisons[-1:]):
        ours, best = comparison.ours, comparison.best_rival()
        if ours and best:
            ratio = ours.median / best.median
            bars.append(
                Bar(comparison.title, best.name, ratio if comparison.is_rate else 1 / ratio)
            )
    return bars


def text(x_px: float, y_px: float, words: str, anchor: str = "start", kind: str = "") -> str:
    place = f'x="{x_px:.0f}" y="{y_px:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{kind}">{escape(words)}</text>'


class Axis:
    """It runs between powers of two, and at least from a half to two."""

    def __init__(self, ratios: Sequence[float]) -> None:
        self.low = math.floor(math.log2(min([0.5, *ratios])))
        self.high = math.ceil(math.log2(max([2, *ratios])))

    def x_px(self, ratio: float) -> float:
        share = (math.log2(ratio) - self.low) / (self.high - self.low)
        return PLOT_START_PX + share * (PLOT_END_PX - PLOT_START_PX)

    def draw(self, bottom_px: int) -> list[str]:
        parts = []
        for power in range(self.low, self.high + 1):
            x_px, kind = self.x_px(2**power), "grid" if power else "even"
            parts.append(f'<path class="{kind}" d="M{x_px:.0f} {TOP_PX}V{bottom_px}"/>')
            parts.append(text(x_px, TOP_PX - 6, f"{2**power:g}×", "middle", "faint"))
        return parts


def draw_bar(bar: Bar, axis: Axis, top_px: int) -> list[str]:
    left_px, right_px = sorted([axis.x_px(1), axis.x_px(bar.speed_ratio)])
    baseline_px = top_px + 17
    box = f'x="{left_px:.1f}" y="{top_px + 5}" width="{right_px - left_px:.1f}" height="{BAR_PX}"'
    label = f"{bar.speed_ratio:.2f}×"
    is_ahead = bar.speed_ratio >= 1
    return [
        text(LABELS_END_PX, baseline_px, bar.title, "end"),
        f'<rect class="{"ahead" if is_ahead else "behind"}" {box}/>',
        text(right_px + 5, baseline_px, label)
        if is_ahead
        else text(left_px - 5, baseline_px, label, "end"),
        text(PEERS_START_PX, baseline_px, bar.peer, kind="faint"),
    ]


def draw(results: Sequence[RowResult]) -> str:
    bars = bars_of(results)
    axis = Axis([bar.speed_ratio for bar in bars])
    bottom_px = TOP_PX + LINE_PX * len(bars)
    height_px = bottom_px + 12
    size = f'width="{WIDTH_PX}" height="{height_px}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH_PX} {height_px}">',
        f"<style>{STYLE}</style>",
        f'<rect class="ground" {size} rx="6"/>',
        text(16, 26, "Brine's speed over that of its best peer. Right of 1×, Brine is faster."),
        text(PEERS_START_PX, TOP_PX - 6, "Best peer"),
        *axis.draw(bottom_px),
    ]
    for index, bar in enumerate(bars):
        parts += draw_bar(bar, axis, TOP_PX + LINE_PX * index)
    return "\n".join([*parts, "</svg>", ""])
