"""Refinement, the default search. docs/architecture.md explains it."""

from dlmdist.search.refine.searching import needs, search

__all__ = ["needs", "search"]
