"""Plots as SVG. Each is drawn once, for the page and for its own file."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup
from matplotlib import rc_context, rcParamsDefault
from matplotlib.figure import Figure

from ogive.errors import InputError
from ogive.plots.canvas import Box
from ogive.results.fitted_model import FittedModel

# Text stays text, and the same fit gives the same file whatever the user's own style.
_STYLE = {key: rcParamsDefault[key] for key in rcParamsDefault if "." in key}  # not the backend
_STYLE |= {"svg.fonttype": "none", "svg.hashsalt": "ogive"}
_STYLE["font.sans-serif"] = ["DejaVu Sans", "Verdana", "Arial"]
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_POINTS = 72  # in an inch


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    caption: str
    file: str
    size: tuple[float, float]  # in points, as are the pieces
    pieces: list[Box]  # empty unless some lie side by side

    @property
    def drawing(self) -> Markup:
        """What is inside the file's <svg>, without the ids that would repeat from plot to plot."""
        inside = self.file.split("<svg", 1)[1].split(">", 1)[1].rpartition("</svg>")[0]
        return Markup(re.sub(r'<g id="[^"]*"', "<g", inside))


def picture(
    plot: Callable[[FittedModel], Figure], fit: FittedModel, caption: str, name: str | None = None
) -> Picture | None:
    """None if the plot does not apply. Its file is named after the function, or `name`."""
    output = io.StringIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        try:
            figure = plot(fit)
        except InputError:
            return None
        figure.savefig(output, format="svg", metadata=_NO_METADATA)
    name = name or getattr(plot, "func", plot).__name__
    width, height = (round(_POINTS * inches, 2) for inches in figure.get_size_inches().tolist())
    pieces = [
        (_POINTS * left, _POINTS * top, _POINTS * wide, _POINTS * tall)
        for left, top, wide, tall in getattr(figure, "pieces", [])
    ]
    pieces *= any(left for left, *_ in pieces)
    return Picture(re.sub(r"\W|_", "-", name), caption, output.getvalue(), (width, height), pieces)
