"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cached on disk, and free of the GIL so that worker threads run it side by side."""
    compiled: Callable[..., Any] = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function)
    return compiled
