"""What is said about a decision list, wherever it is shown: its rules, its headline and its certificate."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlmdist.data.schema import Label
from dlmdist.report.guarantee import GROUPINGS, confidence, error_claim, interval, is_about_groups, percent_up
from dlmdist.report.lists import remarks
from dlmdist.report.lists.english import Detail, English
from dlmdist.report.text import counted, exact, listing, percent, shortened
from dlmdist.rules import views
from dlmdist.rules.decision_list import DecisionList, RateInterval
from dlmdist.rules.influence import Influence
from dlmdist.rules.kinds import Test

_MOST_CLASSES_NAMED = 5
_FEWEST_VALUES_OF_A_QUANTITY = 101


class ShownTest(NamedTuple):
    test: Test
    keyword: str
    text: str
    likeness: str
    equivalents: list[str]


class ShownRule(NamedTuple):
    """A rule, or the default."""

    keyword: str
    tests: list[ShownTest]
    output: Label
    rows: int
    right: int
    rate: RateInterval | None
    """Of the output or, in a risk list, of the class at risk. A model of format 1 has none."""


def by_groups(model: DecisionList) -> bool:
    return is_about_groups(model.training.grouping)


def claim(model: DecisionList) -> str:
    return error_claim(model.certificate.risk, by_groups(model))


class ListSummary:
    def __init__(self, model: DecisionList, detail: Detail = Detail.PAGE) -> None:
        self.model, self.english, self.influence = model, English(model, detail), Influence(model)
        self.class_rows = views.class_counts(model).sum(axis=0)
        self.commonest_classes: list[int] = np.argsort(-self.class_rows, kind="stable").tolist()
        self.draws = "groups" if by_groups(model) else "rows"
        # The compression certificate counts one random row of each group, so its rates are not means over groups.
        self.over_groups = ", on average over groups" * (model.certificate.groups is not None)
        self.is_held_out = model.certificate.method == "held-out"
        self.counted = "held-out" if self.is_held_out else "counted"

    @cached_property
    def risk_class(self) -> Label | None:
        """A risk list on two classes is read by the rate of the rarer one."""
        if self.model.training.settings.get("objective") != "risk" or len(self.model.classes) != 2:
            return None
        return self.model.classes[int(self.class_rows[1] <= self.class_rows[0])]

    @cached_property
    def rules(self) -> list[ShownRule]:
        model, shown = self.model, []
        counts, rates = views.class_counts(model).tolist(), model.certificate.rule_rates
        for number, place in enumerate(views.outputs(model).tolist()):
            tests = model.rules[number].tests if number < len(model.rules) else ()
            keyword = ("else if" if number else "if") if tests else "else" if number else "always"
            own = [self._shown(test, "and" if at else keyword) for at, test in enumerate(tests)]
            output, rate = model.classes[place], rates[number] if rates else None
            if rate and self.risk_class not in (None, output):
                observed = None if rate.rate is None else 1 - rate.rate
                rate = RateInterval(rate.rows, observed, 1 - rate.high, 1 - rate.low)
            shown.append(ShownRule(keyword, own, output, sum(counts[number]), counts[number][place], rate))
        return shown

    def _shown(self, test: Test, keyword: str) -> ShownTest:
        text, likeness = test.spell(self.english), remarks.likeness(self.english, test, self.influence)
        return ShownTest(test, keyword, text, likeness, remarks.equivalents(self.english, test))

    def figures(self, *, with_counted_rows: bool = False) -> list[list[str]]:
        """The table of numbers beside the rules, with its titles first."""
        if not self.model.certificate.rule_rates:
            return [["right", "wrong"], *([f"{rule.right:,}", f"{rule.rows - rule.right:,}"] for rule in self.rules)]
        table = [["rows", self.counted, self.rate_title, "certified"]]
        for rule in self.rules:
            if rate := rule.rate:
                table.append([f"{rule.rows:,}", f"{rate.rows:,}", percent(rate.rate), interval(rate.low, rate.high)])
        return table if with_counted_rows else [[rows, *others] for rows, _, *others in table]

    @property
    def title(self) -> str:
        model, label = self.model, self.model.schema.label
        target = None if label is None else f"{'column ' * label.isdigit()}{shortened(label)}"
        if self.risk_class is None:
            purpose = f" to predict {target}" if target else ""
        else:
            purpose = f" for the risk that {target or 'the class'} is {shortened(self.risk_class)}"
        return f"{counted(len(model.rules), 'rule')}{purpose}, from {counted(model.training.rows, 'training row')}"

    @property
    def looks_like_quantity(self) -> bool:
        classes = self.model.classes
        return len(classes) >= _FEWEST_VALUES_OF_A_QUANTITY and not any(isinstance(label, str) for label in classes)

    @property
    def alerts(self) -> list[str]:
        """What belongs beside the title, because the overall bound would hide it."""
        model, sentences = self.model, []
        if self.looks_like_quantity:
            sentences.append(
                f"The label looks like a quantity: it has {len(model.classes):,} values from {model.classes[0]} to "
                f"{model.classes[-1]}, and each was taken for a class. Cut it into a few ranges, or predict the number "
                "with OnlineRidge."
            )
        predicted = set(views.outputs(model).tolist())
        if never := [place for place in self.commonest_classes if place not in predicted]:
            names = [shortened(model.classes[place]) for place in never]
            if len(never) > _MOST_CLASSES_NAMED:
                share = self.class_rows[never].sum() / self.class_rows.sum()
                many = f"{len(never):,} of the {len(model.classes):,} classes ({percent(share)} of the rows)"
                sentences.append(f"It never predicts {many}: {listing(names, _MOST_CLASSES_NAMED)}.")
            else:
                sentences.append(f"It never predicts {', '.join(names[:-1])}{' or ' * (len(names) > 1)}{names[-1]}.")
        is_weighted = {"sample": model.training.weighted, "class": model.training.settings.get("class_weight")}
        if kinds := " and ".join(kind for kind, used in is_weighted.items() if used):
            sentences.append(f"{kinds.capitalize()} weights steered the search; all counts and bounds are unweighted.")
        return sentences

    @property
    def rate_title(self) -> str:
        return "right" if self.risk_class is None else "risk"

    @property
    def legend(self) -> str:
        """What the figures beside the rules mean."""
        certificate = self.model.certificate
        if not certificate.rule_rates:
            return "The first rule that fires decides. The counts are of training rows."
        if self.risk_class is None:
            opening, rate = "The first rule that fires decides.", f"how often it is right on its {self.counted} rows"
        else:
            opening = "Each row falls into the stratum of the first rule that fires."
            rate = f"the share of {shortened(self.risk_class)} among its {self.counted} rows"
        return (
            f'{opening} "rows" counts its training rows, and "{self.rate_title}" is {rate}'
            f"{self.over_groups}. With {confidence(certificate.delta)} confidence, the rates on new {self.draws} all "
            "lie in their certified ranges."
        )

    @property
    def recall(self) -> str:
        certificate = self.model.certificate
        if certificate.recall is None:
            return ""
        label, share = shortened(certificate.recall[0]), exact(round(100 * certificate.recall[1], 10))
        return (
            f"Certified recall: with {confidence(certificate.delta)} confidence, the list finds at least {share}% of "
            f"the new rows whose class is {label}{self.over_groups}."
        )

    @property
    def evidence(self) -> str:
        """Which certificate was used, and on which rows."""
        certificate, training = self.model.certificate, self.model.training
        sentences = [GROUPINGS[training.grouping]] if training.grouping else []
        errors = f"{certificate.errors:,} of them ({percent(certificate.errors / (certificate.rows or 1))})"
        if self.is_held_out:
            held_out = training.rows - int(np.sum(training.search_counts))
            groups = f", in {counted(certificate.groups, 'whole group')}," if certificate.groups else ""
            sentences.append(
                f"The certificate is the held-out one: {held_out:,} of the {counted(training.rows, 'row')}{groups} "
                "were held out, and the search never saw them."
            )
            if held_out != certificate.rows:
                sentences.append(f"Counting copies once leaves {certificate.rows:,}.")
            sentences.append(f"The list errs on {errors}.")
        else:
            sentences.append(
                "The certificate is the compression one: no rows were held out, and the bound pays for the length of "
                f"the list instead. It counts {certificate.rows:,} of the {counted(training.rows, 'row')}"
                f"{', at most one from each group' * bool(training.grouping)}, and the list errs on {errors}."
            )
        return " ".join(sentences)

    @property
    def workings(self) -> str:
        """For the closing section, where the method's own terms may appear."""
        certificate = self.model.certificate
        if not self.is_held_out:
            sentences = [f"The list's code is {certificate.nats:.1f} nats long."]
        elif certificate.nats:
            sentences = ["The bound also pays for the choice between several finished lists."]
        else:
            sentences = []
        if certificate.paper is not None:
            sentences.append(f"The bound of Marchand and Sokolova's Theorem 1 is {percent_up(certificate.paper)}.")
        return " ".join(sentences)
