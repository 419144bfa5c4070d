"""A decision list as a figure for a paper: the rules on the left, and their rates on the right."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import PercentFormatter

from dlmdist.report.guarantee import confidence
from dlmdist.report.lists.english import Detail
from dlmdist.report.lists.summary import ListSummary, ShownRule, claim
from dlmdist.report.lists.terminal import condition_lines
from dlmdist.report.pictures import BLUE, INK, RULED
from dlmdist.report.text import cell_text, percent, wrapped
from dlmdist.rules.decision_list import DecisionList

# Lengths are in points, of which an inch has 72.
_FONT_SIZE, _LINE, _PADDING, _GAP, _MARGIN, _PLOT_WIDTH = 8, 11, 6, 10, 6, 120
_CONDITION_LETTERS = 56
_LETTER = 4.4
"""The width of a letter of the caption, generously."""


def plot(model: DecisionList) -> Figure:
    summary = ListSummary(model, Detail.TERMINAL)
    rules, is_certified = summary.rules, bool(model.certificate.rule_rates)
    header = ["", "", "predict", "rows", summary.rate_title]
    rows = [_cells(rule) for rule in rules]
    lefts = [float(_MARGIN)]
    for title, *cells in zip(header, *rows, strict=True):
        lefts.append(lefts[-1] + max(map(_width, [title, *(line for cell in cells for line in cell)])) + _GAP)
    tops = [float(_MARGIN + _LINE + _PADDING)]
    for row in rows:
        tops.append(tops[-1] + _LINE * len(row[1]) + _PADDING)
    width = lefts[-1] + _PLOT_WIDTH + 2 * _GAP + _MARGIN
    caption = wrapped(_caption(summary), int((width - 2 * _MARGIN) / _LETTER))
    height = tops[-1] + _LINE * (len(caption) + 2.5) + _MARGIN

    figure = Figure(figsize=(width / 72, height / 72), dpi=200)
    figure.set_layout_engine("none")
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    page.set_axis_off()

    def write(column: int, top: float, lines: Sequence[str], **style: Any) -> None:
        on_left = column in (1, 2)
        left = lefts[column] if on_left else lefts[column + 1] - _GAP
        for number, line in enumerate(lines):
            place = (left, top + (number + 0.75) * _LINE)
            page.text(*place, line, ha="left" if on_left else "right", size=_FONT_SIZE, parse_math=False, **style)

    for column, title in enumerate(header):
        write(column, _MARGIN, [title], color=INK)
    for row, top in zip(rows, tops, strict=False):
        for column, lines in enumerate(row):
            write(column, top + _PADDING / 2, lines, color=INK if column == 0 else "black")
    page.hlines(tops[1:-1], _MARGIN, width - _MARGIN, color=RULED, linewidth=0.6)
    page.hlines([tops[0], tops[-1]], _MARGIN, width - _MARGIN, color="black", linewidth=0.6)
    for number, line in enumerate(caption):
        page.text(_MARGIN, tops[-1] + (number + 3) * _LINE, line, size=_FONT_SIZE, color=INK, parse_math=False)

    box = ((lefts[-1] + _GAP / 2) / width, 1 - tops[-1] / height, _PLOT_WIDTH / width, (tops[-1] - tops[0]) / height)
    axes = figure.add_axes(box, xlim=(0, 1), ylim=(tops[-1], tops[0]), yticks=[], xticks=[0, 0.25, 0.5, 0.75, 1])
    axes.set_title(
        "with its certified range" if is_certified else "on the training rows", size=_FONT_SIZE, color=INK, pad=9
    )
    axes.set_frame_on(False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelsize=_FONT_SIZE - 1, length=2, colors=INK)
    axes.grid(axis="x", color=RULED, linewidth=0.6)
    axes.set_axisbelow(True)
    for rule, top in zip(rules, tops, strict=False):
        level = top + (_PADDING + _LINE) / 2
        if rule.rate:
            axes.plot([rule.rate.low, rule.rate.high], [level, level], color=BLUE, linewidth=1.2, clip_on=False)
        if (rate := _rate(rule)) is not None:
            axes.plot(rate, level, "o", color=BLUE, markersize=3.5, clip_on=False)
    return figure


def _cells(rule: ShownRule) -> list[Sequence[str]]:
    keywords, texts = zip(*condition_lines(rule, _CONDITION_LETTERS), strict=True)
    return [keywords, texts, [cell_text(rule.output)], [f"{rule.rows:,}"], [percent(_rate(rule))]]


def _rate(rule: ShownRule) -> float | None:
    if rule.rate:
        return rule.rate.rate
    return rule.right / rule.rows if rule.rows else None


def _caption(summary: ListSummary) -> str:
    certificate = summary.model.certificate
    source = f"Rates are those of {certificate.rows:,} {summary.counted} rows."
    bound = f"With {confidence(certificate.delta)} confidence, {claim(summary.model)}."
    sentences = [f"{summary.title}.", *summary.alerts, source * bool(certificate.rule_rates), bound, summary.recall]
    return " ".join(filter(None, sentences))


def _width(text: str) -> float:
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=_FONT_SIZE), ismath=False)[0])
