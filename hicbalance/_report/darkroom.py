"""Turning figures into pictures for the page, quickly."""

import base64
import io
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from hicbalance._arrays import Bytes

DPI = 168
Renderer: Any = RendererAgg  # Its methods have no types.


class Darkroom(ThreadPoolExecutor):
    """Matplotlib draws on the caller's thread, and another compresses meanwhile."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__(1)
        self._most_bytes = most_bytes

    def render(self, draw: Callable[[], Figure]) -> Future[str]:
        """Return a figure's data URI."""
        with matplotlib.style.context("default"), warnings.catch_warnings():
            # A name in a script that the font lacks shows as boxes, and the page has it right.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            FigureCanvasAgg(figure := draw())
            figure.set_dpi(DPI)
            figure.draw(renderer := _Stamping(*map(int, figure.bbox.size), DPI))
        return self.submit(self._compress, renderer)

    def _compress(self, renderer: Any) -> str:
        """Give up speed and then quality, if the picture would take more than its share."""
        whole = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
        for effort, quality, scale in ((1, 88, 1), (2, 60, 1), (4, 50, 0.7), (4, 30, 0.55)):
            image = whole.resize((int(scale * whole.width), int(scale * whole.height)))
            image.save(file := io.BytesIO(), "webp", quality=quality, method=effort)
            if len(text := base64.b64encode(file.getvalue()).decode()) <= self._most_bytes:
                break
        return f"data:image/webp;base64,{text}"


class _Stamping(Renderer):  # type: ignore[misc]
    """Sets each label once, and then copies its dots. Most labels stand on every sheet."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return _measure(s, prop.copy(), ismath)

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float,
        ismath: Any = False, mtext: Any = None,
    ) -> None:  # fmt: skip
        dots, right, up = _stamp(s, prop.copy(), angle, ismath, tuple(gc.get_rgb()))
        self.draw_image(gc, round(x) + right, round(self.height - y) + up, dots)


@lru_cache(4096)
def _measure(text: str, font: Any, ismath: Any) -> Any:
    return Renderer(1, 1, DPI).get_text_width_height_descent(text, font, ismath)


@lru_cache(1024)
def _stamp(text: str, font: Any, angle: float, ismath: Any, colour: Any) -> tuple[Bytes, int, int]:
    """Return a text's dots from the bottom up, and where they begin, seen from its origin."""
    width, height, _ = _measure(text, font, ismath)
    margin, turn = int(height) + 4, np.radians(angle)
    across, up = int(width * np.cos(turn)), int(width * np.sin(turn))
    x, y = margin - min(0, across), margin - min(0, up)
    scrap = Renderer(abs(across) + 2 * margin, abs(up) + 2 * margin, DPI)
    (gc := scrap.new_gc()).set_foreground(colour)
    scrap.draw_text(gc, x, scrap.height - y, text, font, angle, ismath)
    return np.asarray(scrap.buffer_rgba())[::-1].copy(), -x, -y
