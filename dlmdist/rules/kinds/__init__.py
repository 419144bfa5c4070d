"""The kinds of test. Each is one file with its score, its proposals, its code and its words.

To add a kind, subclass `Test` and name the class in `AnyTest`. docs/architecture.md has an example.
"""

from typing import get_args

from dlmdist.rules.kinds.ball import Ball
from dlmdist.rules.kinds.category_set import CategorySet
from dlmdist.rules.kinds.halfspace import Halfspace
from dlmdist.rules.kinds.hole import Hole
from dlmdist.rules.kinds.test import Test
from dlmdist.rules.kinds.threshold import Threshold
from dlmdist.rules.kinds.weighted_sum import WeightedSum

AnyTest = Ball | Hole | Halfspace | Threshold | CategorySet | WeightedSum
"""Messages name a kind by its place here, so a new one goes at the end."""

KINDS: dict[str, type[Test]] = {kind.kind: kind for kind in get_args(AnyTest)}
