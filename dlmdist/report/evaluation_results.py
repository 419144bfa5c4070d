"""What `evaluate` finds, as the fields of its JSON and in words."""

from dataclasses import dataclass
from typing import Any

from dlmdist.data.schema import Label
from dlmdist.report.guarantee import GROUPINGS, confidence, error_claim, is_about_groups, percent_down, round_up
from dlmdist.report.text import WIDTH, aligned, cell_text, counted, exact, paragraphs, percent, shortened, wrapped

_MOST_CLASSES, _MOST_MISTAKES = 30, 10
"""Tables show so many of the commonest classes, and so many mistakes in place of a large confusion matrix."""


@dataclass
class HoldOutResult:
    rows: int
    bound: float | None
    delta: float
    groups: int | None
    """How many groups the rows form, if the bounds take groups for the independent draws."""
    grouping: str | None
    withheld: str | None
    """Why there is no bound."""
    overlap_checked: bool
    """Whether the model holds a sketch of its training rows. One of format 1 does not."""

    def claim(self) -> str:
        if self.bound is None:
            return f"There is no hold-out bound, because {self.withheld}."
        sentences = []
        if self.grouping and self.groups:
            sentences.append(f"{GROUPINGS[self.grouping]} The bounds rest on {counted(self.groups, 'group')}.")
        if not self.overlap_checked:
            sentences.append("This model's file is too old to recognise its training rows among others.")
        by_groups = is_about_groups(self.grouping)
        sentences.append(
            f"With {confidence(self.delta)} confidence, {self._bounded(self.bound, by_groups)}, provided that these "
            f"{'groups' if by_groups else 'rows'} and the new ones are independent draws from one population, and "
            "that these played no part in training or choosing the model."
        )
        return " ".join(sentences)

    def _bounded(self, bound: float, by_groups: bool) -> str:
        raise NotImplementedError


@dataclass
class ClassRates:
    """One class against the rest. A rate is None if it rests on no rows, and a lower bound if it is withheld."""

    label: Label
    rows: int
    auc: float | None
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    sensitivity_bound: float | None
    specificity_bound: float | None
    precision_bound: float | None

    def cells(self) -> list[Any]:
        rates = (self.sensitivity, self.specificity, self.precision)
        bounds = (self.sensitivity_bound, self.specificity_bound, self.precision_bound)
        shown = [
            percent(rate) if rate is None or low is None else f"{percent(rate)} ({percent_down(low)})"
            for rate, low in zip(rates, bounds, strict=True)
        ]
        return [self.label, f"{self.rows:,}", *shown, "-" if self.auc is None else f"{self.auc:.3f}"]


@dataclass
class Confusion(HoldOutResult):
    errors: int
    error_rate: float
    classes: tuple[Label, ...]
    confusion: list[list[int]]
    """True classes by predicted classes. Labels that the model does not know, if any, make one more row."""
    by_class: list[ClassRates]
    auc: float | None
    """The mean over the classes that occur."""
    baseline_class: Label
    baseline_error: float
    """Of always guessing the class that is commonest in these rows."""

    def summary(self) -> str:
        sentences = [f"{counted(self.errors, 'error')} in {counted(self.rows, 'row')} ({self.error_rate:.2%})."]
        if unknown := self.rows - sum(each.rows for each in self.by_class):
            sentences.append(f"They include {counted(unknown, 'row')} whose label is none of the model's classes.")
        commonest = shortened(self.baseline_class)
        sentences.append(f"Always guessing the commonest class, {commonest}, errs on {self.baseline_error:.2%}.")
        if self.auc is not None:
            sentences.append(f"The AUC is {self.auc:.3f}{', as a mean over the classes' * (len(self.classes) > 2)}.")
        return " ".join(sentences)

    def _bounded(self, bound: float, by_groups: bool) -> str:
        return error_claim(bound, by_groups)

    def rates_table(self) -> list[list[Any]]:
        """Like `mistakes_table`, it has its titles first, and labels as they are."""
        shown = self.by_class
        if not self.has_small_matrix():
            shown = sorted(shown, key=lambda each: -each.rows)[:_MOST_CLASSES]
        return [["class", "rows", "sensitivity", "specificity", "precision", "AUC"], *(each.cells() for each in shown)]

    def legend(self) -> str:
        sentences = []
        if not self.has_small_matrix():
            sentences.append(f"These are the {_MOST_CLASSES} commonest of {len(self.classes):,} classes.")
        if self.bound is not None:
            rows = "the mean over new groups" if is_about_groups(self.grouping) else "new rows"
            level = confidence(self.delta)
            sentences.append(
                f"In brackets are lower bounds for {rows}, which all hold together with {level} confidence."
            )
        return " ".join(sentences)

    def labelled_rows(self) -> list[tuple[Label, list[int]]]:
        return list(zip((*self.classes, "(other)"), self.confusion, strict=False))

    def mistakes_table(self) -> list[list[Any]]:
        """The largest cells of the confusion matrix, off its diagonal."""
        found = [
            (true, self.classes[column], count)
            for line, (true, counts) in enumerate(self.labelled_rows())
            for column, count in enumerate(counts)
            if count and line != column
        ]
        largest = sorted(found, key=lambda mistake: -mistake[2])[:_MOST_MISTAKES]
        return [["true", "predicted", "rows"], *([true, predicted, f"{count:,}"] for true, predicted, count in largest)]

    def has_small_matrix(self) -> bool:
        return len(self.classes) <= _MOST_CLASSES

    def describe(self) -> str:
        rates = [*_lines(self.rates_table(), "<>"), *wrapped(self.legend())]
        return paragraphs(self.summary(), self._matrix_lines(), rates, self.claim())

    def _matrix_lines(self) -> list[str]:
        """The confusion matrix or, if that is too wide, the commonest mistakes."""
        if self.has_small_matrix():
            rows = [[label, *(f"{count:,}" for count in counts)] for label, counts in self.labelled_rows()]
            lines = _lines([["true \\ predicted", *self.classes], *rows], "<>")
            if max(map(len, lines)) <= WIDTH:
                return lines
        return ["The commonest mistakes:", *_lines(self.mistakes_table(), "<<>")] if self.errors else []


@dataclass
class SquaredError(HoldOutResult):
    """Its bound is on the mean squared error against targets clipped to `y_range`."""

    mean_squared_error: float
    clipped_mean_squared_error: float
    y_range: tuple[float, float]

    def summary(self) -> str:
        return (
            f"Mean squared error {self.mean_squared_error:.4g} on {counted(self.rows, 'row')}, and "
            f"{self.clipped_mean_squared_error:.4g} with targets clipped to [{', '.join(map(exact, self.y_range))}]."
        )

    def _bounded(self, bound: float, by_groups: bool) -> str:
        mean = ", on average over groups" * by_groups
        return f"the mean squared error against clipped targets is at most {round_up(bound)}{mean}"

    def describe(self) -> str:
        return paragraphs(self.summary(), self.claim())


def _lines(table: list[list[Any]], sides: str) -> list[str]:
    return aligned([list(map(cell_text, row)) for row in table], sides)
