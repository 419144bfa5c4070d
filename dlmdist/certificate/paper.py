"""Theorem 1 for a list as the code names it."""

import math
from typing import Any

from dlmdist.certificate.border_code import BALL, HOLE, Codebook, Draft, encode, parse
from dlmdist.certificate.theorem1 import Compression, covering_prior_nats, list_prior_nats, theorem1_bound
from dlmdist.search.options import Options


def paper_bound(
    book: Codebook, options: Options, draft: Draft, labels: Any, rows: int, counted: int, errors: int
) -> float | None:
    """None where the paper has no prior. `labels` maps places of the draw to classes; `errors` are on counted rows."""
    if not options.has_prior:
        return None
    named = book.named_rows(draft)
    centres = {place for clause in draft.clauses for place in clause.anchors}

    def by_class(places: set[int]) -> tuple[int, int]:
        positives = int(sum(labels[place] for place in places))
        return len(places) - positives, positives

    if draft.clauses and book.one_output and book.constrained and book.kinds == (BALL, HOLE):
        nats = covering_prior_nats(by_class(named)[draft.default], by_class(named - centres)[draft.default])
    else:
        compression = Compression(len(draft.clauses), by_class(named), by_class(centres))
        nats = list_prior_nats(book.kinds, book.constrained, compression)
    nats += math.log(len(options.only_outputs))
    if book.may_scale:
        nats += parse(book, encode(book, draft, labels)).scaling_nats
    # A named row may be a set-aside one, so the compression set is chosen among all rows.
    return theorem1_bound(rows, len(named), counted, errors, nats, options.delta)
