"""How every numba kernel is compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cached on disk, and free of the GIL so that worker threads run it side by side."""
    jit = partial(numba.njit, nogil=True, fastmath=True, error_model="numpy")
    try:
        compiled: Callable[..., Any] = jit(function, cache=True)
    except RuntimeError:  # neither the install nor a home folder can be written to, so each process compiles
        compiled = jit(function)
    return compiled
