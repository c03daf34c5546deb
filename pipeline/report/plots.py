"""Small plots as SVG for the page and as PNG for Dagster, from one list of shapes."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pipeline.settings.schema import Ranges
from pipeline.stats.moments import Moments

BLUE, PALE_BLUE, RED, PALE_RED = "#2f6fde", "#8fb4f5", "#d92d20", "#fde3e0"
GREY, INK = "#e4e7ec", "#475467"
_MOST_DIMENSIONS = 64
_MOST_POINTS = 300


@dataclass
class Plot:
    width: int
    height: int
    title: str
    boxes: list[tuple[float, float, float, float, str, str]] = field(default_factory=list)
    lines: list[tuple[list[tuple[float, float]], str]] = field(default_factory=list)
    texts: list[tuple[float, float, str, str]] = field(default_factory=list)

    def box(
        self, x: float, y: float, width: float, height: float, colour: str, hint: str = ""
    ) -> None:
        self.boxes.append((x, y, max(width, 1.0), height, colour, hint))

    def text(self, x: float, y: float, text: str, anchor: str = "start") -> None:
        self.texts.append((x, y, text, anchor))

    def svg(self) -> Markup:
        parts = [
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{w:.1f}" height="{h:.1f}" fill="{colour}"'
            + (f"><title>{escape(hint)}</title></rect>" if hint else "/>")
            for x, y, w, h, colour, hint in self.boxes
        ]
        for points, colour in self.lines:
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
            parts.append(
                f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.4"/>'
            )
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
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(11)
        for x, y, width, height, colour, _ in self.boxes:
            draw.rectangle((x, y, x + width - 1, y + max(height - 1, 0)), colour)
        for x, y, text, anchor in self.texts:
            draw.text((x, y), text, INK, font, {"start": "ls", "middle": "ms", "end": "rs"}[anchor])
        return f"**{self.title}**\n\n![{self.title}]({data_url(image, 'PNG')})"


def data_url(image: Image.Image, kind: str) -> str:
    data = io.BytesIO()
    image.save(data, kind)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data.getvalue()).decode()}"


def lengths_plot(lengths: Sequence[int]) -> Plot:
    plot = Plot(420, 130, "Episode lengths")
    low, high = min(lengths), max(lengths)
    counts, edges = np.histogram(lengths, min(40, high - low + 1), (low, high + 1))
    step = 380 / len(counts)
    for at, count in enumerate(counts.tolist()):
        if count:
            height = max(2, 100 * count / counts.max())
            hint = f"{count} with {edges[at]:.0f} to {edges[at + 1] - 1:.0f} frames"
            plot.box(36 + at * step, 108 - height, step - 1, height, BLUE, hint)
    plot.box(36, 108, 380, 1, GREY)
    plot.text(30, 17, str(counts.max()), "end")
    plot.text(36, 123, str(low))
    plot.text(226, 123, "frames", "middle")
    plot.text(416, 123, str(high), "end")
    return plot


def ranges_plot(actions: Moments, ranges: Ranges, names: Sequence[str]) -> Plot:
    """Each dimension has its own scale, on which the allowed range is the grey band."""
    count = min(len(actions.min), _MOST_DIMENSIONS)
    more = f" (first {count})" if count < len(actions.min) else ""
    plot = Plot(540, 18 * count + 6, f"Actions against their range{more}")
    for at in range(count):
        low, high = ranges[at % len(ranges)]
        ends = np.array([actions.min[at], actions.max[at]])
        left, right = (150 + 220 * ((ends - low) / (high - low)).clip(-0.12, 1.12)).tolist()
        y = 18 * at + 4
        plot.box(150, y, 220, 13, GREY, f"allowed: {low:g} to {high:g}")
        slack = 1e-6 * max(abs(low), abs(high))
        plot.box(
            left,
            y + 3,
            right - left,
            7,
            BLUE if low - slack <= ends[0] and ends[1] <= high + slack else RED,
        )
        plot.text(
            118, y + 11, " ".join(names[at].split())[-19:] if at < len(names) else str(at), "end"
        )
        plot.text(402, y + 11, f"{ends[0]:.3g} to {ends[1]:.3g}")
    return plot


def stretch_plot(label: str, values: NDArray[Any], frames: tuple[int, int]) -> Plot:
    """Draw (frames, dimensions) around the offending frames, which are shaded."""
    plot = Plot(380, 112, label)
    margin = max(15, (frames[1] - frames[0]) // 2)
    start, stop = max(0, frames[0] - margin), min(len(values), frames[1] + margin)
    shown = values[start:stop, :16].astype(np.float64)
    finite = shown[np.isfinite(shown)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    step = 324 / max(1, len(shown))
    plot.box(
        52 + (frames[0] - start) * step, 4, (min(frames[1], stop) - frames[0]) * step, 90, PALE_RED
    )
    # Thinned for long stretches, but never at the extremes, which are the point.
    every = np.arange(0, len(shown), -(-len(shown) // _MOST_POINTS) or 1)
    for series in shown.T:
        filled = np.nan_to_num(series)
        at = np.union1d(every, [filled.argmin(), filled.argmax()])
        at = at[np.isfinite(series[at])]
        ys = 90 - 82 * (series[at] - low) / ((high - low) or 1)
        plot.lines.append((list(zip(52 + (at + 0.5) * step, ys, strict=True)), BLUE))
    plot.text(48, 13, f"{high:.3g}", "end")
    plot.text(48, 93, f"{low:.3g}", "end")
    plot.text(52, 108, str(start))
    plot.text(214, 108, f"{label}, by frame", "middle")
    plot.text(376, 108, str(stop - 1), "end")
    return plot


def timeline_plot(frame_count: int, spans: Sequence[tuple[int, int, int, bool]]) -> Plot:
    """Spans are (episode, first frame, frames, is bad). Bad ones get a lane of their own."""
    has_bad = any(span[3] for span in spans)
    plot = Plot(640, 34 if has_bad else 18, "Episodes in the video")
    low = min(0, *(first for _, first, _, _ in spans))
    scale = 640 / max(1, max(frame_count, *(first + count for _, first, count, _ in spans)) - low)
    plot.box(-low * scale, 0, frame_count * scale, plot.height, GREY)
    drawn_until = {True: -1.0, False: -1.0}
    for order, (episode, first, count, is_bad) in enumerate(sorted(spans, key=lambda s: s[1])):
        x, width = (first - low) * scale, count * scale
        if x + width > drawn_until[is_bad] + 2 or is_bad:  # Narrower ones would not show.
            start = x if is_bad else max(x if width > 2 else x - 2, 0)
            colour = RED if is_bad else (BLUE, PALE_BLUE)[order % 2]
            hint = f"episode {episode}: frames {first} to {first + count - 1}"
            plot.box(start, 18 if is_bad else 2, x + width - start - (width > 4), 14, colour, hint)
            drawn_until[is_bad] = x + width
    return plot
