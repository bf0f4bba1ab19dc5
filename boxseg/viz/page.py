"""The frame of every report: one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from boxseg.io.files import atomic
from boxseg.structures.records import Pixels

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)


def embedded(picture: Pixels) -> str:
    """A JPEG in base 64."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=72, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped, so users' names stay text."""
    with atomic(path) as temporary:
        _TEMPLATES.get_template(template).stream(**values).dump(str(temporary), "utf-8", "replace")


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="boxseg">' in file.read(200)
