"""What helps a reader with a list's tests: remarks under a test, notes under the list, and the table of its anchors."""

import numpy as np

from dlmdist.report.lists.english import English
from dlmdist.report.text import exact, listing
from dlmdist.rules.decision_list import DecisionList
from dlmdist.rules.influence import Influence, cell, numbers
from dlmdist.rules.kinds import Test

_LEADING_COLUMNS, _LEADING_DIGITS = 3, 4
"""A remark on a distance names so many columns, with so many digits of the anchor's values."""
_MOST_SCALES_LISTED = 16
_MOST_EQUIVALENTS = 20
"""So many equivalent columns are named under a test. The report and the JSON also list them all."""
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


def likeness(english: English, test: Test, influence: Influence) -> str:
    """What a test on distances means, with the columns that matter most. It is empty for other tests."""
    text = ", ".join(f"{word} {english.row(anchor)}" for word, anchor in test.likenesses)
    if (as_sum := _as_sum(english, test)) is not None:
        return f"{text}; that is about {as_sum.spell(english)}"
    traits = [_trait(english, test, column) for column in influence.strongest(test, _LEADING_COLUMNS)]
    return f"{text}; led by {', '.join(traits)}" if traits else text


def _as_sum(english: English, test: Test) -> Test | None:
    schema, distance = english.model.schema, english.model.distance
    if not test.anchors or distance.metric != "euclidean":
        return None
    anchors = [numbers(english.rows[anchor], schema.width) for anchor in test.anchors]
    as_sum = test.as_sum(anchors, np.array(distance.scales or np.ones(schema.width)))
    return as_sum if as_sum is not None and as_sum.is_valid(schema) else None


def _trait(english: English, test: Test, column: int) -> str:
    name, (own, *others) = english.column(column), (cell(english.rows[at], column) for at in test.anchors)
    if not others:
        relations = ("near ", "far from ") if isinstance(own, int | float) else ("", "not ")
        return f"{name} {relations[not test.fires_below]}{english.value(own, _LEADING_DIGITS)}"
    other = others[0]
    if isinstance(own, int | float) and isinstance(other, int | float) and english.model.distance.metric != "cosine":
        return f"{'high' if own > other else 'low'} {name}"
    return f"{name} {english.value(own, _LEADING_DIGITS)} rather than {english.value(other, _LEADING_DIGITS)}"


def equivalents(english: English, test: Test) -> list[str]:
    """A phrase for each printed column of the test that has equivalents."""
    known, phrases = dict(english.model.training.equivalent_columns), []
    for column in filter(known.get, english.shown_terms(test.named_columns)):
        others = listing(list(map(english.column, known[column])), _MOST_EQUIVALENTS)
        phrases.append(f"alike for {english.column(column)}: {others}" if test.weights else f"alike: {others}")
    return phrases


def distance_columns(model: DecisionList) -> list[int]:
    """The columns on which some rule depends through a distance."""
    if model.distance.metric == "precomputed" or not any(rule.anchors for rule in model.rules):
        return []
    return np.flatnonzero(model.distance.scales or np.ones(model.schema.width)).tolist()


def anchor_table(english: English, columns: list[int]) -> dict[int | str, list[str]]:
    """The lines of a table of these columns: their "names", their "scale" if any, and each anchor by its position."""
    table: dict[int | str, list[str]] = {"names": ["", *map(english.column, columns)]}
    if scales := english.model.distance.scales:
        table["scale"] = ["scale", *(exact(scales[column]) for column in columns)]
    for anchor in (anchor for rule in english.model.rules for anchor in rule.anchors):
        values = (cell(english.rows[anchor], column) for column in columns)
        table[anchor] = [english.row(anchor), *map(english.value, values)]
    return table


def notes(english: English, *, scales_shown: bool = False) -> str:
    """What a reader needs, besides the tests, to work out a prediction."""
    model, categorical = english.model, set(english.model.schema.categorical)
    sentences = []
    if any(rule.anchors for rule in model.rules):
        params = {name: exact(value) for name, value in model.distance.params.items()}
        sentences.append(f"D(r) is {_DISTANCES[model.distance.metric].format(**params)}.")
        if all(row.name is None for row in model.named_rows):
            sentences.append("Rows are numbered from 0.")
    if used := distance_columns(model):
        on_text, on_missing = _IN_PRODUCTS if model.distance.metric in ("cosine", "poly") else _IN_DIFFERENCES
        sentences += [
            _scaling(model, used, scales_shown),
            on_text if categorical.intersection(used) else "",
            on_missing,
        ]
    if any(test.named_columns and test.threshold is not None for test in model.tests):
        of_sums = ", and a sum is missing if any of its columns is" * any(test.weights for test in model.tests)
        sentences.append(f"A missing number is neither < nor > a threshold{of_sums}.")
    if any(categorical.intersection(test.named_columns) for test in model.tests):
        sentences.append(
            'A category that training never saw passes "is not" and "not in", and fails "is" and "in". So does a '
            "missing one, unless the test names it."
        )
    if model.training.equivalent_columns:
        sentences.append(
            'The columns after "alike" split the training rows just as the named one does, perhaps with their '
            "values reversed, so these rows cannot tell which of them matters."
        )
    if english.abridged:
        omissions = "; ".join(sorted(english.abridged)).capitalize()
        sentences.append(f"{omissions}. The command dlmdist show --json prints all.")
    return " ".join(filter(None, sentences))


def _scaling(model: DecisionList, used: list[int], shown: bool) -> str:
    if (scales := model.distance.scales) is None:
        return ""
    counting = f"Only {len(used):,} of the {len(scales):,} columns count. " if len(used) < len(scales) else ""
    if shown:
        source = ""
    elif len(used) > _MOST_SCALES_LISTED:
        source = ", which the model file lists"
    else:
        source = ": " + ", ".join(f"{model.schema.name(column)} by {exact(scales[column])}" for column in used)
    return f"{counting}Each column is first multiplied by its scale{source}."
