"""`boxseg.check_generator`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from boxseg.api.command import command

if TYPE_CHECKING:
    from boxseg.labelgen.registry import Method


@command
def check_generator(method: str | Method, *, device: str | None = None, **options: Any) -> None:
    """Test a generator on made-up images, and raise a `BoxsegError` that names the first rule that it breaks.

    It must give a mask of the right form for tiny, thin and whole-image boxes, leave its input unchanged, give the same
    masks in every job and whatever other images are in it, have settings that a manifest can record, and be fit to
    be sent to other ranks.

    Args:
        method: The generator, its class or its class path.
        options: The arguments of its constructor, unless it is an object already.

    Example:
        >>> def test_my_generator():
        ...     boxseg.check_generator(MyGenerator(threshold=0.4))
    """
    from boxseg.labelgen.contract import check_contract

    check_contract(method, options, device)
