"""Names for NumPy types."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Record = Any  # one element of a structured array; in compiled code its fields are attributes


def record(**fields: Any) -> np.dtype[Any]:
    """The dtype of a record. A field is a dtype, or a pair of dtype and shape."""
    return np.dtype(list(fields.items()), align=True)
