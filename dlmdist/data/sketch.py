"""The sketch of training rows that a model holds. `overlap` makes and compares sketches."""

import msgspec


class CellCounts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    level: int
    """Only hashes with at least this many leading zeros are counted."""
    cells: tuple[int, ...]
    counts: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.cells) != len(self.counts):
            raise ValueError("a sketch needs one count for each cell")

    def __repr__(self) -> str:
        return f"CellCounts(level={self.level}, {len(self.cells)} cells)"


class RowSketch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rows: int
    whole: CellCounts
    """Of all columns and the label."""
    used: CellCounts | None = None
    """Of the columns that the model uses and the label, for test tables that lack the others. None if it uses all."""
    groups: CellCounts | None = None
