"""Refinement, the default search. docs/architecture.md explains it."""

from dlmdist.search.refine.memory_estimate import needs
from dlmdist.search.refine.searching import search

__all__ = ["needs", "search"]
