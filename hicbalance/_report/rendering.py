"""Turn figures into images for the page, quickly, and aiming for a limit on their bytes."""

import base64
import io
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from hicbalance._arrays import Bytes

DPI = 168
UntypedAgg: Any = RendererAgg  # Its methods have no types.


class _Encoding(NamedTuple):
    effort: int
    quality: int
    scale: float


# These are tried in turn until the image is small enough. Each has a lower quality.
_ENCODINGS = (
    _Encoding(effort=1, quality=88, scale=1),
    _Encoding(effort=2, quality=60, scale=1),
    _Encoding(effort=4, quality=50, scale=0.7),
    _Encoding(effort=4, quality=30, scale=0.55),
)


class ImageMaker(ThreadPoolExecutor):
    """Draws each figure on the caller's thread, while another thread compresses the last one."""

    def __init__(self, max_image_bytes: int) -> None:
        super().__init__(1)
        self._max_image_bytes = max_image_bytes

    def render(self, make_figure: Callable[[], Figure]) -> Future[str]:
        """Return a future of a figure's data URI.

        The figure is made here, so that no style of the user's applies to it.
        """
        with matplotlib.style.context("default"), warnings.catch_warnings():
            # Characters that the font lacks are drawn as boxes, but the page's text shows them.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = make_figure()
            FigureCanvasAgg(figure)
            figure.set_dpi(DPI)
            width, height = figure.bbox.size
            renderer = _TextCachingRenderer(int(width), int(height), DPI)
            figure.draw(renderer)
        return self.submit(self._compress, renderer)

    def _compress(self, renderer: Any) -> str:
        original = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
        for effort, quality, scale in _ENCODINGS:
            image = original.resize((int(scale * original.width), int(scale * original.height)))
            file = io.BytesIO()
            image.save(file, "webp", quality=quality, method=effort)
            text = base64.b64encode(file.getvalue()).decode()
            if len(text) <= self._max_image_bytes:
                break
        return f"data:image/webp;base64,{text}"


class _TextCachingRenderer(UntypedAgg):  # type: ignore[misc]
    """Typesets each label once and then copies its image, since most labels recur."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        return _text_size(s, prop.copy(), ismath)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        text = _typeset(s, prop.copy(), angle, ismath, tuple(gc.get_rgb()))
        # The y of a text counts from the top, and that of an image from the bottom.
        left = round(x) - text.origin_x
        bottom = round(self.height - y) - text.origin_y
        self.draw_image(gc, left, bottom, text.image)


class _TypesetText(NamedTuple):
    """A text's image with the bottom row first, and where in it the text's baseline begins."""

    image: Bytes
    origin_x: int
    origin_y: int


@lru_cache(4096)
def _text_size(text: str, font: Any, ismath: Any) -> Any:
    return UntypedAgg(1, 1, DPI).get_text_width_height_descent(text, font, ismath)


@lru_cache(1024)
def _typeset(text: str, font: Any, angle: float, ismath: Any, colour: Any) -> _TypesetText:
    width, height, _ = _text_size(text, font, ismath)
    margin = int(height) + 4
    # The baseline of a turned text may run in any direction from its origin.
    across = int(width * np.cos(np.radians(angle)))
    up = int(width * np.sin(np.radians(angle)))
    origin_x = margin - min(0, across)
    origin_y = margin - min(0, up)

    canvas = UntypedAgg(abs(across) + 2 * margin, abs(up) + 2 * margin, DPI)
    context = canvas.new_gc()
    context.set_foreground(colour)
    canvas.draw_text(context, origin_x, canvas.height - origin_y, text, font, angle, ismath)
    image = np.asarray(canvas.buffer_rgba())[::-1].copy()
    return _TypesetText(image, origin_x, origin_y)
