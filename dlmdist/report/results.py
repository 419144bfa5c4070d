"""What `evaluate` finds, as the fields of its JSON and in words."""

from dataclasses import dataclass

from dlmdist.data.schema import Label
from dlmdist.report.guarantee import GROUPINGS, confidence, error_claim, percent_down, round_up
from dlmdist.report.text import WIDTH, aligned, counted, exact, percent, printable, shortened, wrapped

UNKNOWN = "(other)"
_MOST_CLASSES = 30
"""Tables show the commonest so many classes."""
_MOST_MISTAKES = 10
_LONGEST_LABEL = 24


@dataclass(frozen=True)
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
        by_groups = self.grouping in ("groups", "id")
        sentences.append(
            f"With {confidence(self.delta)} confidence, {self._bounded(self.bound, by_groups)}, provided that these "
            f"{'groups' if by_groups else 'rows'} and the new ones are independent draws from one population, and "
            "that these played no part in training or choosing the model."
        )
        return " ".join(sentences)

    def _bounded(self, bound: float, by_groups: bool) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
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

    def cells(self) -> list[str]:
        rates = (self.sensitivity, self.specificity, self.precision)
        bounds = (self.sensitivity_bound, self.specificity_bound, self.precision_bound)
        shown = [
            percent(rate) if rate is None or low is None else f"{percent(rate)} ({percent_down(low)})"
            for rate, low in zip(rates, bounds, strict=True)
        ]
        return [f"{self.rows:,}", *shown, "-" if self.auc is None else f"{self.auc:.3f}"]


@dataclass(frozen=True)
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

    RATE_TITLES = ("rows", "sensitivity", "specificity", "precision", "AUC")

    def summary(self) -> str:
        mean = ", as a mean over the classes" * (len(self.classes) > 2)
        return (
            f"{counted(self.errors, 'error')} in {counted(self.rows, 'row')} ({self.error_rate:.2%}). Always guessing "
            f"{shortened(self.baseline_class)}, the commonest class, errs on {self.baseline_error:.2%}."
            + ("" if self.auc is None else f" The AUC is {self.auc:.3f}{mean}.")
        )

    def _bounded(self, bound: float, by_groups: bool) -> str:
        return error_claim(bound, by_groups)

    def shown_classes(self) -> list[ClassRates]:
        if len(self.by_class) <= 2:
            return self.by_class
        return sorted(self.by_class, key=lambda each: -each.rows)[:_MOST_CLASSES]

    def legend(self) -> str:
        sentences = []
        if len(self.classes) > _MOST_CLASSES:
            sentences.append(f"These are the {_MOST_CLASSES} commonest of {len(self.classes):,} classes.")
        if self.bound is not None:
            rows = "the mean over new groups" if self.grouping in ("groups", "id") else "new rows"
            level = confidence(self.delta)
            sentences.append(
                f"In brackets are lower bounds for {rows}, which all hold together with {level} confidence."
            )
        return " ".join(sentences)

    def labelled_rows(self) -> list[tuple[Label, list[int]]]:
        return list(zip((*self.classes, UNKNOWN), self.confusion, strict=False))

    def mistakes(self) -> list[tuple[Label, Label, int]]:
        """The commonest, as the true class, the predicted class and the rows."""
        found = [
            (true, self.classes[column], count)
            for line, (true, counts) in enumerate(self.labelled_rows())
            for column, count in enumerate(counts)
            if count and line != column
        ]
        return sorted(found, key=lambda mistake: -mistake[2])[:_MOST_MISTAKES]

    def has_small_matrix(self) -> bool:
        return len(self.classes) <= _MOST_CLASSES

    def describe(self) -> str:
        rates = [["class", *self.RATE_TITLES], *([_name(each.label), *each.cells()] for each in self.shown_classes())]
        table = [*aligned(rates, "<>>>>>"), *wrapped(self.legend())]
        paragraphs = [wrapped(self.summary()), self._matrix_lines(), table, wrapped(self.claim())]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _matrix_lines(self) -> list[str]:
        """The confusion matrix or, if that is too wide, its largest cells off the diagonal."""
        if self.has_small_matrix():
            rows = [[_name(label), *(f"{count:,}" for count in counts)] for label, counts in self.labelled_rows()]
            lines = aligned([["true \\ predicted", *map(_name, self.classes)], *rows], "<" + ">" * len(self.classes))
            if max(map(len, lines)) <= WIDTH:
                return lines
        rows = [[_name(true), _name(predicted), f"{count:,}"] for true, predicted, count in self.mistakes()]
        return ["The commonest mistakes:", *aligned([["true", "predicted", "rows"], *rows], "<<>")] if rows else []


@dataclass(frozen=True)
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
        return "\n".join([*wrapped(self.summary()), *wrapped(self.claim())])


def _name(label: Label) -> str:
    return shortened(printable(label), _LONGEST_LABEL)
