"""A test for being near a training row: `D(row 17) < 2.5`."""

from dlmdist.rules.kinds.anchored import CentredTest


class Ball(CentredTest, frozen=True, kw_only=True, tag="ball"):
    kind = "ball"
