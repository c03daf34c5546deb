"""Small plots as SVG for the page and as PNG for Dagster, from one list of shapes.

They are narrow enough for a phone, and say in words whatever a colour says.
"""

import base64
import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from robomill.catalog.source import IngestedSource
from robomill.checks.drift import Offset

BLUE, PALE_BLUE, RED, PALE_RED = "#2f6fde", "#8fb4f5", "#d92d20", "#fde3e0"
GREY, INK = "#e4e7ec", "#475467"
_WIDTH = 320
_MOST_POINTS = 300
_TEXT_ANCHORS = {"start": "ls", "middle": "ms", "end": "rs"}


@dataclass
class Plot:
    width: int
    height: int
    title: str
    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    lines: list[tuple[list[tuple[float, float]], str]] = field(default_factory=list)
    texts: list[tuple[float, float, str, str]] = field(default_factory=list)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.boxes.append((x, y, max(width, 1.0), height, colour))

    def text(self, x: float, y: float, text: str, anchor: str = "start") -> None:
        self.texts.append((x, y, text, anchor))

    def axis(self, left: float, low: int, label: str, high: int) -> None:
        right, y = self.width - 2, self.height - 4
        self.text(left, y, str(low))
        self.text((left + right) / 2, y, label, "middle")
        self.text(right, y, str(high), "end")

    def svg(self) -> Markup:
        parts = [
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{w:.1f}" height="{h:.1f}" fill="{colour}"/>'
            for x, y, w, h, colour in self.boxes
        ]
        for points, colour in self.lines:
            # A lone point is drawn twice, which the round ends make a dot.
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points * (1 + (len(points) == 1)))
            parts.append(f'<polyline points="{path}" stroke="{colour}"/>')
        parts += [
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
            for x, y, text, anchor in self.texts
        ]
        size = f'viewBox="0 0 {self.width} {self.height}" width="{self.width}"'
        return Markup(
            f'<svg role="img" aria-label="{escape(self.title)}" {size}>{"".join(parts)}</svg>'
        )

    def markdown(self) -> str:
        """Dagster shows PNG in Markdown, and drops SVG."""
        image = Image.new("RGB", (self.width, self.height), "white")
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(12)
        for x, y, width, height, colour in self.boxes:
            draw.rectangle((x, y, x + width - 1, y + max(height - 1, 0)), colour)
        for x, y, text, anchor in self.texts:
            draw.text((x, y), text, INK, font, _TEXT_ANCHORS[anchor])
        return f"**{self.title}**\n\n![{self.title}]({data_url(image, 'PNG')})"


def data_url(image: Image.Image, kind: str) -> str:
    data = io.BytesIO()
    image.save(data, kind)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data.getvalue()).decode()}"


def figure(value: float) -> str:
    """Three significant digits, but 1,234 and not 1.23e+03."""
    return f"{value:,.0f}" if 999 < abs(value) < 1e7 else f"{value + 0.0:.3g}"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5

    @property
    def ticks(self) -> list[float]:
        """The ends, and zero where its label fits between them."""
        has_zero = self.low < self.high and 0.25 < self.share(0) < 0.75
        return [self.low, *[0.0] * has_zero, self.high]


def lengths_plots(source: IngestedSource) -> list[Plot]:
    """One, or none if no episode could be read."""
    lengths = [episode.record.length for episode in source.episodes if episode.record.length]
    if not lengths:
        return []
    low, high = min(lengths), max(lengths)
    span = f"{low:,} to {high:,}" if low < high else f"{low:,}"
    plot = Plot(_WIDTH, 110, f"Lengths: {span} frames, median {np.median(lengths):,.0f}")
    counts, _ = np.histogram(lengths, min(35, high - low + 1), (low, high + 1))
    step = 280 / len(counts)
    for at, count in enumerate(counts.tolist()):
        if count:
            height = max(2, 84 * count / counts.max())
            plot.box(38 + at * step, 90 - height, step - 1, height, BLUE)
    plot.box(38, 90, 280, 1, GREY)
    plot.text(33, 15, str(counts.max()), "end")
    plot.axis(38, low, "frames", high)
    return [plot]


class Bar(NamedTuple):
    label: str
    low: float
    high: float
    inner: tuple[float, float] | None = None
    mark: float | None = None


def bars_plot(title: str, bars: Sequence[Bar]) -> Plot:
    """Stretches on one labelled scale."""
    plot = Plot(680, 18 * len(bars) + 26, title)
    scale = Scale(min(bar.low for bar in bars), max(bar.high for bar in bars))

    def x(value: float) -> float:
        return 230 + 310 * scale.share(value)

    for tick in scale.ticks:
        plot.text(x(tick), 13, figure(tick), "middle")
        plot.box(x(tick), 17, 1, plot.height - 20, GREY)
    for row, bar in enumerate(bars):
        y = 18 * row + 22
        plot.box(x(bar.low), y + 4, x(bar.high) - x(bar.low), 5, PALE_BLUE if bar.inner else BLUE)
        if bar.inner:
            plot.box(x(bar.inner[0]), y + 2, x(bar.inner[1]) - x(bar.inner[0]), 9, BLUE)
        if bar.mark is not None:
            plot.box(x(bar.mark) - 1, y - 1, 2, 15, "#101828")
        plot.text(218, y + 11, " ".join(bar.label.split())[-34:], "end")
        plot.text(552, y + 11, f"{figure(bar.low)} to {figure(bar.high)}")
    return plot


def offsets_plot(title: str, offsets: Sequence[Offset]) -> Plot:
    """For each joint, its usual range over the one that is offset, on one scale."""
    plot = Plot(_WIDTH, 44 * len(offsets) + 18, title)
    scale = Scale(*np.quantile([offset.bounds for offset in offsets], [0, 1]).tolist())
    for row, offset in enumerate(offsets):
        top = 44 * row
        plot.text(2, top + 12, " ".join(offset.label.split())[-40:])
        plot.text(318, top + 12, f"{offset.amount:+.3g}", "end")
        plot.box(2, top + 17, 316, 20, "#f2f4f7")
        for lane, (bounds, colour) in enumerate(zip(offset.bounds, (BLUE, RED), strict=True)):
            low, high = (2 + 314 * scale.share(bound) for bound in bounds)
            plot.box(low, top + 18 + 10 * lane, max(high - low, 2), 8, colour)
    plot.text(2, plot.height - 8, figure(scale.low))
    plot.text(318, plot.height - 8, figure(scale.high), "end")
    return plot


def scatter_plot(title: str, points: NDArray[Any], labels: Sequence[str]) -> Plot:
    """Draw (points, 2). Those that would cover each other are one dot, and a darker one."""
    plot, columns, rows, dot = Plot(_WIDTH, 216, title), 37, 24, 7
    across, up = (Scale(*map(float, (own.min(), own.max()))) for own in points.T)
    # A dimension with one value gets a range around it, which puts its dots in the middle.
    counts = np.histogramdd(points, (columns, rows))[0]
    plot.box(54, 18, columns * dot + 4, rows * dot + 4, "#f2f4f7")
    levels = np.sign(counts) + (counts > np.median(counts[counts > 0]))
    for column, own in enumerate(levels[:, ::-1].tolist()):
        top = 20
        for level, run in itertools.groupby(own):
            height = dot * len(list(run))
            if level:
                plot.box(56 + dot * column, top, dot, height, BLUE if level == 1 else "#102a56")
            top += height
    plot.text(54, 12, f"↑ {labels[1][-38:]}")
    plot.text(50, 28, figure(up.high), "end")
    plot.text(50, 189, figure(up.low), "end")
    plot.text(54, 208, figure(across.low))
    plot.text(186, 208, f"{labels[0][-24:]} →", "middle")
    plot.text(318, 208, figure(across.high), "end")
    return plot


def stretch_plot(
    title: str,
    values: NDArray[Any],
    frames: tuple[int, int] | None,
    limits: Sequence[float] = (),
    first_frame: int = 0,
) -> Plot:
    """Draw (frames, dimensions) around the shaded frames. What is not finite leaves a gap."""
    plot = Plot(_WIDTH, 124, title)
    first, last = (at - first_frame for at in frames) if frames else (0, len(values))
    first = min(max(first, 0), len(values) - 1)
    last = min(max(last, first + 1), len(values))
    margin = max(15, (last - first) // 2)
    start, stop = max(0, first - margin), min(len(values), last + margin)
    shown = values[start:stop].astype(np.float64).clip(-1e300, 1e300)
    shown[~np.isfinite(values[start:stop])] = np.nan
    ends = np.concatenate([shown[np.isfinite(shown)], limits])
    scale = Scale(ends.min(), ends.max()) if ends.size else Scale(0, 1)
    step = 264 / len(shown)

    def y(value: float) -> float:
        return 96 - 80 * scale.share(value)

    if frames:
        plot.box(54 + (first - start) * step, 2, (last - first) * step, 102, PALE_RED)
    for limit in limits:
        plot.box(54, y(limit), 264, 1, RED)
        plot.text(316, y(limit) - 4, f"limit {limit:.6g}", "end")
    for series in shown.T:
        for run in _finite_runs(series):
            plot.lines.append(([(54 + (at + 0.5) * step, y(series[at])) for at in run], BLUE))
    plot.text(50, 20, figure(scale.high), "end")
    plot.text(50, 100, figure(scale.low), "end")
    plot.axis(54, start + first_frame, "frame", stop - 1 + first_frame)
    return plot


def _finite_runs(series: NDArray[np.float64]) -> list[list[int]]:
    """Long stretches are thinned, but never at the extremes or the first gap."""
    is_finite = np.isfinite(series)
    if not is_finite.any():
        return []
    gap = int(is_finite.argmin())
    points = [int(np.nanargmin(series)), int(np.nanargmax(series)), max(gap - 1, 0), gap]
    at = np.union1d(np.arange(0, len(series), -(-len(series) // _MOST_POINTS)), points)
    runs = np.split(at, np.flatnonzero(~is_finite[at]))
    return [own.tolist() for run in runs if len(own := run[is_finite[run]])]


class Claim(NamedTuple):
    """The frames that an episode claims of a video."""

    episode: int
    first: int
    frames: int


def timeline_plot(
    title: str, frame_count: int, others: Sequence[Claim], faulty: Sequence[Claim]
) -> Plot:
    """One lane each for the file, its episodes, and those at fault."""
    lanes = [("episodes", others, (PALE_BLUE, "#c7d9fa")), ("at fault", faulty, ("#f7a199",) * 2)]
    lanes = [lane for lane in lanes if lane[1]]
    plot = Plot(_WIDTH, 18 * len(lanes) + 32, title)
    claims = [*others, *faulty]
    low = min(0, *(claim.first for claim in claims))
    high = max(frame_count, *(claim.first + claim.frames for claim in claims))
    step = 260 / max(1, high - low)
    plot.text(54, 12, "video", "end")
    plot.box(58 - low * step, 2, frame_count * step, 13, "#98a2b3")
    for lane, (label, own, colours) in enumerate(lanes, 1):
        plot.text(54, 18 * lane + 12, label, "end")
        drawn_until = labelled_until = 0.0
        for order, claim in enumerate(sorted(own, key=lambda claim: claim.first)):
            x, width = 58 + (claim.first - low) * step, claim.frames * step
            if x + width > drawn_until + 2:  # Narrower ones would not show.
                start = max(x - 2 * (width < 2), 58)
                gap = width > 4
                plot.box(start, 18 * lane + 2, x + width - start - gap, 13, colours[order % 2])
                drawn_until = x + width
            if width > 7 * len(str(claim.episode)) + 2 and x >= labelled_until - 1:
                plot.text(x + width / 2, 18 * lane + 12.5, str(claim.episode), "middle")
                labelled_until = x + width
    plot.axis(58, low, "frame", high - 1)
    return plot
