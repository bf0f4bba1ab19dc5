"""The results that a job's workers have finished, and that are not yet in the database.

Each worker appends to a file of its own in `.parts/`, which needs no lock and works on a shared file system.
A line is an image's name, a tab and its result, both as JSON.
"""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from boxseg.io.coco_json import Row
from boxseg.io.files import atomic, naming_write_errors
from boxseg.store.layout import PARTS

_EARLIER = "earlier.jsonl"  # what stopped jobs left; the other files are the running job's, and overrule it


class Parts:
    def __init__(self, folder: Path) -> None:
        self.path = folder / PARTS
        self._writer = os.urandom(8).hex()

    def add(self, name: str, result: Row | None) -> None:
        """From any thread or process. None takes back an earlier result."""
        path = f"{self.path}/{self._writer}-{os.getpid()}-{threading.get_ident()}.jsonl"
        with naming_write_errors(path), open(path, "ab") as file:  # noqa: PTH123 - a Path costs more than the write
            file.write(f"{json.dumps(name)}\t{json.dumps(result)}\n".encode())

    def _files(self) -> list[Path]:
        return sorted(self.path.glob("*.jsonl"), key=lambda path: path.name != _EARLIER)

    def results(self) -> "Results":
        return Results(self._files())

    def gather_earlier(self) -> None:
        """Before a job: join what stopped jobs left, without any line that a kill has torn."""
        self.path.mkdir(exist_ok=True)
        (self.path / "reuse").touch()  # without the folder, all is redone; and git or a bucket would drop an empty one
        if not (files := self._files()):
            return
        results = Results(files)
        with atomic(self.path / _EARLIER) as temporary, temporary.open("w") as file:
            file.writelines(
                f"{json.dumps(name)}\t{json.dumps(row)}\n" for name in results if (row := results.get(name))
            )
        for path in files:
            if path.name != _EARLIER:
                path.unlink()

    def earlier(self) -> dict[str, Row]:
        """For each image that a stopped job has done, its fingerprint and the digests of its views."""
        if not (path := self.path / _EARLIER).exists():
            return {}
        with path.open("rb") as file:
            rows = ((json.loads(name), json.loads(row)) for name, row in (line.split(b"\t") for line in file))
            return {name: {key: row[key] for key in ("fingerprint", "views")} for name, row in rows}

    def clear(self) -> None:
        for path in reversed(self._files()):
            path.unlink()


class Results:
    """The latest result for each image. Only their places are held in memory."""

    def __init__(self, files: list[Path]) -> None:
        self._places: dict[str, tuple[Path, int]] = {}
        for path in files:
            with path.open("rb") as file:
                offset = 0
                for line in file:
                    name = line[: line.find(b"\t")]
                    with suppress(ValueError):
                        self._places[json.loads(name)] = path, offset + len(name)
                    offset += len(line)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def get(self, name: str) -> Row | None:
        if name not in self._places:
            return None
        path, offset = self._places[name]
        with path.open("rb") as file, suppress(ValueError):  # a kill may have torn the line
            file.seek(offset)
            row: Row | None = json.loads(file.readline())
            return row
        return None
