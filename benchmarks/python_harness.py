"""What the Python benchmarks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]


def sentences(ids: Sequence[Sequence[int]] | NDArray[Any]) -> Feed:
    """A request for MiniLM."""
    tokens = np.array(ids, np.int64)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
