"""Labels in the type in which they were given."""

from typing import Any

import numpy as np


def class_array(model: Any) -> np.ndarray:
    """The classes of any classifier's model, which holds them as JSON scalars."""
    return np.array(model.classes, dtype=model.label_dtype)
