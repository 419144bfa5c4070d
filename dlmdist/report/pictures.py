"""Charts and images for the page, as data URLs."""

import io
import math
from base64 import b64encode
from typing import Any

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import imsave

from dlmdist.rules.decision_list import DecisionList

BLUE, ORANGE, INK, RULED = "#1f5fa8", "#c2570c", "#566070", "#e3e6eb"
_STYLE: Any = {
    "svg.hashsalt": "dlmdist",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULED,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": RULED,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_SMALLEST_SIDE, MOST_PIXELS = 8, 3 * 256 * 256
"""The sizes between which rows may be taken for images without being asked."""
_MOST_ROUGHNESS = 0.75
"""In an image, neighbouring values differ by less than this share of what shuffled values do."""


def size_chart(model: DecisionList) -> str:
    """For each size, the training error and the bound of the list with the best bound."""
    best = {trial.size: trial for trial in sorted(model.history, key=lambda trial: -trial.bound)}
    trials = [best[size] for size in sorted(best)]
    bounds = [(trial.size, trial.bound) for trial in trials]
    errors = [(trial.size, trial.errors / model.training.rows) for trial in trials]
    curves = {"estimated bound": bounds, "training error": errors}
    return _chart("rules", curves, (len(model.rules), model.certificate.risk), percent=True)


def time_chart(model: Any) -> str:
    """An on-line model's mean loss so far, and the bound for the hypothesis saved at each checkpoint."""
    bounds = [(moment.rows, moment.bound) for moment in model.history if moment.bound is not None]
    losses = [(moment.rows, moment.loss) for moment in model.history if moment.loss is not None]
    chosen = model.certificate and (model.hypothesis.rows, model.certificate.risk)
    return _chart("rows learnt", {"bound": bounds, "mean loss so far": losses}, chosen, percent=bool(model.classes))


def _chart(across: str, curves: dict[str, list[Any]], chosen: Any, *, percent: bool) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(8.6, 2.9), layout="constrained")
        axes = figure.subplots()
        for (name, points), colour in zip(curves.items(), (BLUE, ORANGE), strict=True):
            if points:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=name, markersize=5, clip_on=False)
        if chosen:
            axes.plot(*chosen, "o", color=BLUE, markersize=11, fillstyle="none", label="certificate", clip_on=False)
        axes.set_xlabel(across)
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        if percent:
            axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        if axes.lines:
            figure.legend(loc="outside upper right", ncols=3)
        drawing = io.BytesIO()
        figure.savefig(drawing, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return _data_url("image/svg+xml", drawing)


def check_shape(shape: tuple[int, ...] | None, width: int) -> None:
    if shape and (math.prod(shape) != width or not (len(shape) == 2 or (len(shape) == 3 and 3 in shape[::2]))):
        raise ValueError(f"a grey or three-colour image of shape {shape} does not fit the model's {width} columns")


def guess_shape(rows: np.ndarray) -> tuple[int, ...]:
    """The square shape in which each value is much like the one below it, as in a picture; or () if there is none."""
    width = rows.shape[1]
    grey, colour = math.isqrt(width), math.isqrt(width // 3)
    shapes = [(grey, grey), (colour, colour, 3), (3, colour, colour)]
    roughness = {
        shape: np.abs(np.diff(_as_images(rows, shape), axis=1)).mean()
        for shape in shapes
        if math.prod(shape) == width and shape[1] >= _SMALLEST_SIDE
    }
    shuffled = np.abs(rows - np.random.default_rng(0).permuted(rows, axis=1)).mean()
    smooth = [shape for shape in roughness if roughness[shape] < _MOST_ROUGHNESS * shuffled]
    return min(smooth, key=roughness.__getitem__, default=())


def images(rows: np.ndarray, shape: tuple[int, ...]) -> list[str]:
    rows = np.nan_to_num(rows)
    return [_png(image, "gray_r", 0, 1) for image in _as_images((rows - rows.min()) / (np.ptp(rows) or 1), shape)]


def signed_image(weights: np.ndarray, shape: tuple[int, ...]) -> str:
    """Positive weights in blue and negative ones in orange. The three colours of a pixel are added up."""
    image = np.atleast_3d(_as_images(weights[None], shape)[0]).sum(axis=2)
    colours, limit = LinearSegmentedColormap.from_list("signed", [ORANGE, "white", BLUE]), np.abs(image).max() or 1
    return _png(image, colours, -limit, limit)


def _png(image: np.ndarray, colours: Any, low: float, high: float) -> str:
    imsave(drawing := io.BytesIO(), image, cmap=colours, vmin=low, vmax=high, metadata={"Software": "dlmdist"})
    return _data_url("image/png", drawing)


def _as_images(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    stack = rows.reshape(len(rows), *shape)
    return np.moveaxis(stack, 1, -1) if len(shape) == 3 and shape[2] != 3 else stack


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{b64encode(content.getvalue()).decode()}"
