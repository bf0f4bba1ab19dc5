"""The formats that `convert` writes, and the base class of a user's own."""

from typing import Any

from boxseg.datamodules.formats.writing import Export
from boxseg.structures.errors import BoxsegError
from boxseg.structures.registry import Registry
from boxseg.structures.signatures import shortened

WRITERS = Registry(
    "output format",
    {
        "coco": "boxseg.datamodules.formats.coco_writer",
        "yolo": "boxseg.datamodules.formats.yolo_writer",
        "voc": "boxseg.datamodules.formats.voc_writer",
    },
)
"""Each of boxseg's own is a module with the two members of a `Writer`."""


class Writer:
    """A format for `convert`. Subclass it, and define `INDEX` and `write`.

    Example:
        >>> class Areas(Writer):
        ...     INDEX = "areas.csv"
        ...
        ...     def write(self, export):
        ...         objects = [pair for sample in export.samples for pair in export.objects(sample)]
        ...         lines = [f"{box.id},{mask.foreground.sum()}\\n" for box, mask in objects]
        ...         (export.out / self.INDEX).write_text("".join(lines))
    """

    INDEX: str
    """The file that names the new data set. It appears last, and so shows that the conversion is finished."""

    def write(self, export: Export) -> None:
        """Write all files below `export.out`, which is moved into place afterwards."""
        raise BoxsegError(f"{type(self).__name__}: must define write(export)")


def find_writer(choice: Any) -> tuple[str, Writer]:
    """The name and the writer of a format that is given by name, by class path, as a class or as an object."""
    writer: Writer = WRITERS.create(choice)
    if not isinstance(getattr(writer, "INDEX", None), str) or not hasattr(writer, "write"):
        raise BoxsegError(
            f"an output format must be a name, or a boxseg.Writer that has an INDEX, not {shortened(writer)}"
        )
    return WRITERS.name_of(choice), writer
