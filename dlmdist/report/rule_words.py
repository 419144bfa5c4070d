"""The parts of a decision list in words, for the terminal, the page and explanations alike."""

from functools import cached_property

from dlmdist.model.decision_list import DecisionList, Rule
from dlmdist.report.influence import Influence, cell
from dlmdist.report.text import counted, exact

_COLUMNS_NAMED = 3
_MOST_SCALES_LISTED = 16
_DISTANCES = {
    "euclidean": "the squared Euclidean distance",
    "manhattan": "the Manhattan distance",
    "cosine": "the cosine distance",
    "rbf": "minus the RBF kernel",
    "poly": "the squared distance under the polynomial kernel",
    "precomputed": "the precomputed distance",
}


class RuleWords:
    """Users' text is left as it is; whoever prints it makes it safe for that place."""

    def __init__(self, model: DecisionList) -> None:
        self.model = model
        self.rows = {row.position: row for row in model.named_rows}

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.model)

    def test(self, rule: Rule) -> str:
        """When the rule fires. Its threshold is given in full, so that this is exactly what predicts."""
        if rule.column is not None:
            subject, sign = self.model.schema.name(rule.column), "<" if rule.below else ">"
            if rule.threshold is None:
                return f"{subject} {'is' if rule.below else 'is not'} {value_text(rule.category)}"
        else:
            subject = " - ".join(f"D({self.row(anchor)})" for anchor in rule.anchors)
            sign = ">" if rule.kind == "hole" else "<"
        assert rule.threshold is not None
        return f"{subject} {sign} {exact(rule.threshold)}"

    def gloss(self, rule: Rule) -> str:
        """What a rule with anchors means, with the columns that matter most."""
        if not rule.anchors:
            return ""
        first, last = self.row(rule.anchors[0]), self.row(rule.anchors[-1])
        meaning = {"ball": f"near {first}", "hole": f"far from {first}"}.get(
            rule.kind, f"towards {first} and away from {last}"
        )
        columns = [self._trait(rule, column) for column in self.influence.strongest(rule, _COLUMNS_NAMED)]
        return f"{meaning}, mainly in {', '.join(columns)}" if columns else meaning

    def row(self, position: int) -> str:
        name = self.rows[position].name
        return f"row {position}" if name is None else f'"{name}"'

    def row_name(self, position: int) -> str:
        name = self.rows[position].name
        return str(position) if name is None else name

    def distance(self) -> str:
        """What D is, or nothing when no rule uses it."""
        if not any(rule.anchors for rule in self.model.rules):
            return ""
        distance = self.model.distance
        params = ", ".join(f"{name} {exact(value)}" for name, value in distance.params.items())
        sentences = [
            f"D(r) is {_DISTANCES[distance.metric]}{f' ({params})' if params else ''} from training row r"
            + ("." if any(row.name is not None for row in self.rows.values()) else ", counting rows from 0."),
            self._scaling(),
        ]
        if self.model.schema.categorical:
            sentences.append("Unequal texts differ by 1, before any scale.")
        if any(None in row.values for row in self.rows.values()):
            sentences.append("A value that is missing on one side only adds 1.")
        return " ".join(filter(None, sentences))

    def contents(self) -> str:
        """What the model gives away of its training data."""
        if not self.rows:
            return "no training row, only column summaries and counts"
        return f"the {counted(len(self.rows), 'training row')} that the rules name, column summaries, and no other rows"

    def _scaling(self) -> str:
        if (scales := self.model.distance.scales) is None:
            return ""
        used = [column for column, scale in enumerate(scales) if scale]
        if len(used) > _MOST_SCALES_LISTED:
            return "Each column is first multiplied by its scale, which `dlmdist show --json` lists."
        factors = ", ".join(f"{self.model.schema.name(column)} by {exact(scales[column])}" for column in used)
        return f"It first multiplies {factors}{', and ignores the other columns' if len(used) < len(scales) else ''}."

    def _trait(self, rule: Rule, column: int) -> str:
        values = " against ".join(value_text(cell(self.rows[anchor], column)) for anchor in rule.anchors)
        return f"{self.model.schema.name(column)} ({values})"


def value_text(value: float | str | None) -> str:
    if value is None:
        return "missing"
    return f'"{value}"' if isinstance(value, str) else exact(float(f"{value:.7g}") if value % 1 else value)
