"""The parts of a decision list in words, for the terminal, the page and explanations alike."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dlmdist.report.influence import Influence, cell, numbers
from dlmdist.report.text import counted, exact
from dlmdist.rules.decision_list import DecisionList, Rule

_COLUMNS_NAMED = 3
_MOST_SCALES_LISTED = 16
_MOST_TERMS = 4
_MOST_CANCELLING = 200
_GLOSS_DIGITS = 4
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

    def __init__(self, model: DecisionList) -> None:
        self.model = model
        self.rows = {row.position: row for row in model.named_rows}

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.model)

    def test(self, rule: Rule) -> str:
        """When the rule fires. Its numbers are given in full, so that this is exactly what predicts."""
        return " and ".join(test.spell(English(self)) for test in rule.tests)

    def gloss(self, rule: Rule) -> str:
        """What a rule with anchors means, with the columns that matter most."""
        if not rule.anchors or len(rule.tests) > 1:
            return ""
        likeness = ", ".join(f"{word} {self.row(anchor)}" for word, anchor in likenesses(rule))
        if formula := self._formula(rule):
            return f"{likeness}; that is about {formula}"
        traits = [self._trait(rule, column) for column in self.influence.strongest(rule, _COLUMNS_NAMED)]
        return f"{likeness}; led by {', '.join(traits)}" if traits else likeness

    def row(self, position: int) -> str:
        name = self.rows[position].name
        return f"row {position}" if name is None else f'"{name}"'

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
        if any(rule.column is not None and rule.threshold is not None for rule in rules):
            sentences.append("A missing number is neither < nor > a threshold.")
        return " ".join(filter(None, sentences))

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

    def _trait(self, rule: Rule, column: int) -> str:
        name, (own, *other) = self.model.schema.name(column), (cell(self.rows[at], column) for at in rule.anchors)
        is_number = own is not None and not isinstance(own, str)
        if rule.kind == "halfspace":
            if is_number and other[0] is not None and self.model.distance.metric != "cosine":
                return f"{'high' if own > other[0] else 'low'} {name}"  # type: ignore[operator]
            return f"{name} {value_text(own, _GLOSS_DIGITS)} rather than {value_text(other[0], _GLOSS_DIGITS)}"
        relations = ("near ", "far from ") if is_number else ("", "not ")
        return f"{name} {relations[rule.kind == 'hole']}{value_text(own, _GLOSS_DIGITS)}"

    def _formula(self, rule: Rule) -> str:
        """A Euclidean half-space is linear in the columns. With few of them, that form reads best."""
        model = self.model
        if rule.kind != "halfspace" or model.distance.metric != "euclidean":
            return ""
        near, far = (numbers(self.rows[anchor], model.schema.width) for anchor in rule.anchors)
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
        limit = (weights @ (near + far) / 2 - rule.threshold) / lead
        first, *others = (model.schema.name(terms[place]) for place in order)
        for name, weight in zip(others, weights[order[1:]] / lead, strict=True):
            first += f" {'+' if weight > 0 else '-'} {value_text(abs(weight), _GLOSS_DIGITS)} * {name}"
        return f"{first} {'>' if lead > 0 else '<'} {value_text(limit, _GLOSS_DIGITS)}"


class English:
    """The `Language` in which rules are shown."""

    def __init__(self, words: RuleWords) -> None:
        self.words, self.schema = words, words.model.schema

    def column(self, column: int) -> str:
        return self.schema.name(column)

    def distance(self, anchor: int) -> str:
        return f"D({self.words.row(anchor)})"

    def weighted_sum(self, columns: Sequence[int], weights: Sequence[float]) -> str:
        terms = [
            f"{'-' if weight < 0 else '+'} {(exact(abs(weight)) + ' * ') * (abs(weight) != 1)}{self.column(column)}"
            for column, weight in zip(columns, weights, strict=True)
        ]
        shown = terms if len(terms) <= 8 else [*terms[:4], f"+ {len(terms) - 4} smaller terms"]
        return " ".join(shown).removeprefix("+ ")

    def number(self, number: float, column: int | None = None) -> str:
        return exact(number) if column is None else self.schema.format_value(column, number)

    def comparison(self, score: str, below: bool, threshold: str, *, excluded: str | None = None) -> str:
        return f"{score} {'<' if below else '>'} {threshold}"

    def membership(self, column: int, categories: Sequence[str | None], inside: bool) -> str:
        if len(categories) == 1:
            return f"{self.column(column)} {'is' if inside else 'is not'} {value_text(categories[0])}"
        return f"{self.column(column)} {'in' if inside else 'not in'} {{{', '.join(map(value_text, categories))}}}"


def likenesses(rule: Rule) -> list[tuple[str, int]]:
    """Each anchor, with how the rows that the rule covers stand to it."""
    return list(zip(("unlike",) if rule.kind == "hole" else ("like", "unlike"), rule.anchors, strict=False))


def value_text(value: float | str | None, digits: int = 7) -> str:
    """Digits before the point are never rounded."""
    if value is None:
        return "missing"
    if isinstance(value, str):
        return f'"{value}"'
    return exact(round(value) if abs(value) >= 10**digits else float(f"{value:.{digits}g}"))
