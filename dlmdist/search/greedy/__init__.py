"""The greedy search of Marchand and Sokolova, exact over its candidates. docs/greedy.md explains the method.

A *score* gives each row a number: its distance from a centre, the difference of its distances from two anchors, or its
value in a column. The rules of a score's *low side* fire below the score of a border row, and those of its *high side*
above it. A *run* grows one list, for one penalty, form and fold, and in a *round* each run in progress gets one rule.

On the coordinator, `build_dlm` grows the lists, `rule_search` asks the workers for each round's most useful rules, and
`selection` prunes the lists and picks one. `layout` divides the scores into *partitions*, one for each worker thread.
The package `worker` searches a partition, with the compiled loops in `kernels`.
"""

from dlmdist.search.greedy.build_dlm import search
from dlmdist.search.greedy.memory_estimate import needs

__all__ = ["needs", "search"]
