import functools
import os


@functools.cache
def T(name, default):
    return float(os.environ.get("T_" + name, default))
