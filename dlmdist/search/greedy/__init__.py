"""The greedy search of Marchand and Sokolova, exact over its candidates. docs/greedy.md explains it."""

from dlmdist.search.greedy.needing import needs
from dlmdist.search.greedy.searching import search

__all__ = ["needs", "search"]
