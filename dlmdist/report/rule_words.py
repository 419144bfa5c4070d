"""The parts of a decision list in words, for the terminal, the page and explanations alike."""

from functools import cached_property

import numpy as np

from dlmdist.report.english import Detail, English, value_text
from dlmdist.report.text import counted, exact, listing
from dlmdist.rules.decision_list import DecisionList, Rule
from dlmdist.rules.influence import Influence, cell, numbers
from dlmdist.rules.kinds import Test

_COLUMNS_NAMED = 3
_MOST_SCALES_LISTED = 16
_MOST_TERMS = 4
_MOST_CANCELLING = 200
_GLOSS_DIGITS = 4
_MOST_EQUIVALENTS = 20
"""So many equivalent columns are named beside a test. The report and the JSON also list them all."""
_DISTANCES = {
    "euclidean": "the sum of the squared differences from training row r",
    "manhattan": "the sum of the absolute differences from training row r",
    "cosine": "1 minus the cosine of the angle with training row r",
    "rbf": "-exp(-{gamma} * S), where S is the sum of the squared differences from training row r",
    "poly": "k(x, x) + k(r, r) - 2 k(x, r) for training row r, where k(u, v) = ({gamma} * u.v + {coef0})^{degree}",
    "precomputed": "the given distance from training row r",
}
_IN_DIFFERENCES = (
    "Unequal texts differ by 1, before any scale.",
    "A number that just one of the two rows lacks adds 1 to the sum.",
)
_IN_PRODUCTS = ("A text column counts as one 0-or-1 column for each value.", "A missing number counts as 0.")


class RuleWords:
    """Users' text is left as it is; whoever prints it makes it safe for that place."""

    def __init__(self, model: DecisionList, detail: Detail = Detail.PAGE) -> None:
        self.model, self.english = model, English(model, detail)
        self.rows = {row.position: row for row in model.named_rows}
        self.equivalents = dict(model.training.equivalent_columns)

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.model)

    def test(self, rule: Rule) -> str:
        """When the rule fires. Its numbers are given in full, so that this is exactly what predicts."""
        return " and ".join(test.spell(self.english) for test in rule.tests)

    def gloss(self, test: Test) -> str:
        """What a test on distances means, with the columns that matter most."""
        likeness = ", ".join(f"{word} {self.english.row(anchor)}" for word, anchor in test.likenesses)
        if formula := self._formula(test):
            return f"{likeness}; that is about {formula}"
        traits = [self._trait(test, column) for column in self.influence.strongest(test, _COLUMNS_NAMED)]
        return f"{likeness}; led by {', '.join(traits)}" if traits else likeness

    def alike(self, test: Test) -> list[str]:
        """A phrase for each printed column of the test that has equivalents."""
        name, phrases = self.english.column, []
        for column in filter(self.equivalents.get, self.english.shown_terms(test.named_columns)):
            others = listing(list(map(name, self.equivalents[column])), _MOST_EQUIVALENTS)
            phrases.append(f"alike for {name(column)}: {others}" if test.weights else f"alike: {others}")
        return phrases

    def row_name(self, position: int) -> str:
        name = self.rows[position].name
        return str(position) if name is None else name

    @cached_property
    def distance_columns(self) -> list[int]:
        """The columns on which some rule depends through D."""
        distance = self.model.distance
        if distance.metric == "precomputed" or not any(rule.anchors for rule in self.model.rules):
            return []
        return np.flatnonzero(distance.scales or np.ones(self.model.schema.width)).tolist()

    def notes(self, *, scales_shown: bool = False) -> str:
        """What a reader needs, besides the tests, to work out a prediction."""
        rules, distance = self.model.rules, self.model.distance
        sentences = []
        if any(rule.anchors for rule in rules):
            params = {name: exact(value) for name, value in distance.params.items()}
            meaning = _DISTANCES[distance.metric].format(**params)
            has_names = any(row.name is not None for row in self.rows.values())
            sentences += [f"D(r) is {meaning}.", "" if has_names else "Rows are numbered from 0."]
        if self.distance_columns:
            on_text, on_missing = _IN_PRODUCTS if distance.metric in ("cosine", "poly") else _IN_DIFFERENCES
            has_text = not set(self.model.schema.categorical).isdisjoint(self.distance_columns)
            sentences += [self._scaling(scales_shown), on_text if has_text else "", on_missing]
        sentences += self._on_missing_values()
        if self.equivalents:
            sentences.append(
                'The columns after "alike" split the training rows just as the named one does, perhaps with their '
                "values reversed, so these rows cannot tell which of them matters."
            )
        return " ".join(filter(None, [*sentences, *self.english.omissions()]))

    def _on_missing_values(self) -> list[str]:
        tests, categorical = self.model.tests, set(self.model.schema.categorical)
        sentences = []
        if any(test.named_columns and test.threshold is not None for test in tests):
            of_sums = ", and a sum is missing if any of its columns is" * any(test.weights for test in tests)
            sentences.append(f"A missing number is neither < nor > a threshold{of_sums}.")
        if any(categorical.intersection(test.named_columns) for test in tests):
            sentences.append(
                'A category that training never saw passes "is not" and "not in", and fails "is" and "in". So does a '
                "missing one, unless the test names it."
            )
        return sentences

    def contents(self) -> str:
        """What the model gives away of its training data."""
        if not self.rows:
            return "no training row, only column summaries and counts"
        return f"the {counted(len(self.rows), 'training row')} that the rules name, column summaries, and no other rows"

    def _scaling(self, shown: bool) -> str:
        if (scales := self.model.distance.scales) is None:
            return ""
        used, name = self.distance_columns, self.model.schema.name
        counting = f"Only {len(used):,} of the {len(scales):,} columns count. " if len(used) < len(scales) else ""
        if shown:
            listing = ""
        elif len(used) > _MOST_SCALES_LISTED:
            listing = ", which the model file lists"
        else:
            listing = ": " + ", ".join(f"{name(column)} by {exact(scales[column])}" for column in used)
        return f"{counting}Each column is first multiplied by its scale{listing}."

    def _trait(self, test: Test, column: int) -> str:
        name, (own, *other) = self.english.column(column), (cell(self.rows[at], column) for at in test.anchors)
        is_number = own is not None and not isinstance(own, str)
        if other:
            if is_number and other[0] is not None and self.model.distance.metric != "cosine":
                return f"{'high' if own > other[0] else 'low'} {name}"  # type: ignore[operator]
            return f"{name} {' rather than '.join(self.english.value(each, _GLOSS_DIGITS) for each in (own, *other))}"
        relations = ("near ", "far from ") if is_number else ("", "not ")
        return f"{name} {relations[not test.fires_below]}{self.english.value(own, _GLOSS_DIGITS)}"

    def _formula(self, test: Test) -> str:
        """A difference of two Euclidean distances is linear in the columns. With few of them, that form reads best."""
        model = self.model
        if test.anchor_signs != (1, -1) or model.distance.metric != "euclidean":
            return ""
        near, far = (numbers(self.rows[anchor], model.schema.width) for anchor in test.anchors)
        scales = np.array(model.distance.scales or np.ones(len(near)))
        terms = np.flatnonzero((scales != 0) & (near != far))
        if not 0 < len(terms) <= _MOST_TERMS or not set(model.schema.categorical).isdisjoint(terms.tolist()):
            return ""
        near, far = near[terms], far[terms]
        weights = 2 * scales[terms] ** 2 * (near - far)
        # Rounding would swamp the rule where the values lie far from 0. A missing value fails this test too.
        if not np.abs(weights) @ np.abs(near + far) < _MOST_CANCELLING * weights @ (near - far):
            return ""
        order = np.argsort(-weights * (near - far), kind="stable")
        lead = weights[order[0]]
        limit = (weights @ (near + far) / 2 - test.threshold) / lead
        first, *others = (model.schema.name(terms[place]) for place in order)
        for name, weight in zip(others, weights[order[1:]] / lead, strict=True):
            first += f" {'+' if weight > 0 else '-'} {value_text(abs(weight), _GLOSS_DIGITS)} * {name}"
        return f"{first} {'>' if lead > 0 else '<'} {value_text(limit, _GLOSS_DIGITS)}"
