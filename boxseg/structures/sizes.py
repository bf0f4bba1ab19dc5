"""The sizes of scaled images, in whole-number arithmetic, which an exported graph can repeat for any input."""

from collections.abc import Sequence


def _larger(first: int, second: int) -> int:
    """`max`, without a branch or an operator that torch's archive lacks."""
    return second + (first - second) * ((first - second + (1 << 30) - 1) // (1 << 30))


def scaled(side: int, scale: float, multiple: int = 1, least: int = 1) -> int:
    """`side` times `scale`, rounded to the nearest `multiple`; at least `least` of those."""
    if scale == 1 and multiple == least == 1:
        return side
    return _larger(least, (side * round(1000 * scale) + 500 * multiple) // (1000 * multiple)) * multiple


def shrunk(shape: Sequence[int], longest: int) -> tuple[int, int]:
    """Height and width, reduced in proportion until neither is above `longest`."""
    bound = _larger(_larger(shape[0], shape[1]), longest)
    height, width = (_larger(1, (2 * side * longest + bound) // (2 * bound)) for side in shape[:2])
    return height, width
