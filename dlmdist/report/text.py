"""Users' text and numbers, as they are printed."""

import io
import re
import textwrap
from collections.abc import Sequence

lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

WIDTH = 100
"""The columns of a terminal."""
_LONGEST_TEXT, _LONGEST_CELL = 40, 24
"""The most characters of a name or a label in a sentence, and of a label in a table."""
# Control characters, line separators, marks that reorder text, and the halves of broken characters.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, keep: str = "") -> str:
    """The text on one line, with control characters spelt out so that a terminal does not obey them."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))


def exact(number: float) -> str:
    """The shortest text that reads back as this very number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def percent(share: float | None) -> str:
    """An observed share. One that is not quite none or all never prints as if it were."""
    if share is None:
        return "-"
    if 0 < share < 0.00995:
        return "<0.01%" if share < 0.00005 else f"{share:.2%}"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int) -> str:
    """The items with commas between them, or the first few and how many more there are."""
    return ", ".join(items) if len(items) <= most else f"{', '.join(items[:most])} and {len(items) - most:,} more"


def shortened(text: object, longest: int = _LONGEST_TEXT) -> str:
    """A long text without its middle, since names often differ only at their ends."""
    whole, tail = str(text), longest // 4
    return whole if len(whole) <= longest else f"{whole[: longest - tail - 3]}...{whole[-tail:]}"


def cell_text(label: object) -> str:
    return shortened(printable(label), _LONGEST_CELL)


def wrapped(text: str, width: int = WIDTH) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False)


def paragraphs(*parts: str | list[str]) -> str:
    """Prose, which is wrapped, and lists of finished lines. Empty parts are left out."""
    return "\n\n".join("\n".join(wrapped(part) if isinstance(part, str) else part) for part in parts if part)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The lines of a table. `sides` has "<" or ">" for each column, and its last one holds for the rest."""
    table = Table.grid(padding=(0, 2))
    for side in sides.ljust(len(rows[0]), sides[-1]):
        table.add_column(justify="left" if side == "<" else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(file=io.StringIO(), width=1 << 20, force_jupyter=False).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
