"""A test for being far from a training row: `D(row 17) > 40`."""

from dlmdist.rules.kinds.anchored import CentredTest


class Hole(CentredTest, frozen=True, kw_only=True, tag="hole"):
    kind = "hole"
    is_near = False
