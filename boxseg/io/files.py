"""Reading users' files with clear errors, and writing ours so that none is ever half-written."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

PathLike = str | os.PathLike[str]
MARKER = ".boxseg"
"""The file that says which kind of output a folder holds."""
UNFINISHED = ".unfinished"
"""The folder within its output in which `convert` works, so that no tool takes a part for the whole."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "boxseg"


def is_ours(path: Path, root: Path) -> bool:
    """Whether `path` lies in an output that boxseg wrote somewhere below `root`."""
    return any((folder / MARKER).exists() for folder in (path, *path.parents) if root in folder.parents)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.ANNOTATION_BYTES:
            raise BoxsegError(f"{path}: larger than the limit of {limits.ANNOTATION_BYTES >> 30} GiB; split it")
        return path.read_bytes()
    except OSError as error:
        raise BoxsegError(f"{path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BoxsegError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise BoxsegError(f"{path}: not UTF-8 text (it has NUL bytes, as UTF-16 does); save it as UTF-8")
    return text


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except RecursionError:
        raise BoxsegError(f"{path}: is nested more deeply than the limit of some hundred levels") from None
    except ValueError as error:
        raise BoxsegError(f"{path}: not valid JSON in UTF-8: {error}") from error


def mentions(path: Path, pattern: bytes) -> bool:
    """Whether the start of a file matches `pattern` somewhere, which tells formats apart without parsing them."""
    with path.open("rb") as file:
        return re.search(pattern, file.read(1 << 16)) is not None


def is_json_list(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(rb"[^\[{\w]*\[", file.read(4096)) is not None


def read_xml(path: Path) -> "Element":
    """The root, with all tags in lower case and without their namespaces."""
    from xml.etree import ElementTree

    try:
        document = ElementTree.fromstring(read_bytes(path).lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise BoxsegError(f"{path}: not valid XML in UTF-8: {error}") from error
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return document


def check_yaml(text: str, origin: object) -> None:
    """Refuse what is too long or too deep, also once its aliases are spelt out."""
    import yaml

    if len(text) > limits.YAML_BYTES:
        raise BoxsegError(f"{origin}: larger than the limit of {limits.YAML_BYTES >> 20} MiB for YAML")
    total, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before + 1
        elif isinstance(event, yaml.ScalarEvent):
            total += (size := len(event.value) + 1)
            sizes[event.anchor] = size
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, limits.YAML_BYTES)  # one that is still open would hold itself
        if total > limits.YAML_BYTES or len(opened) > limits.NESTING:
            raise BoxsegError(
                f"{origin}: past the limits for YAML of {limits.NESTING} levels and, with its aliases, "
                f"{limits.YAML_BYTES >> 20} MiB"
            )


def read_yaml(path: Path) -> Any:
    """Every scalar stays a string, so that a class called `no` or `007` keeps its name."""
    import yaml

    try:
        check_yaml(text := read_text(path), path)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise BoxsegError(f"{path}: not valid YAML: {error}") from error


def require_version(path: Path, record: Any, newest: int, what: str) -> dict[str, Any]:
    """`record`, if it is one of ours in a format that this release reads."""
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise BoxsegError(f"{path}: not {what}")
    if record["format_version"] > newest:
        raise BoxsegError(f"{path}: has format version {record['format_version']}; upgrade boxseg to read it")
    return record


def file_digest(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def relative_name(path: Path, root: Path) -> str:
    """The way from `root` to `path`, with forward slashes."""
    name = str(path).removeprefix(f"{root}{os.sep}")
    return (name if name != str(path) and ".." not in name else os.path.relpath(path, root)).replace(os.sep, "/")


@contextmanager
def naming_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "; free some space, and the same command goes on" if is_full else ""
        raise BoxsegError(f"{path}: cannot be written: {error.strerror or error}{advice}") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` once the block has succeeded."""
    temporary = path.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        with naming_write_errors(path):
            if not os.path.isdir(os.path.dirname(path)):  # noqa: PTH112, PTH120 - Path's are five times slower
                path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            os.replace(temporary, path)  # noqa: PTH105
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def require_local(path: PathLike) -> Path:
    """`Path` would turn `s3://bucket` into a folder called `s3:`."""
    if found := re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+):[/\\]", os.fspath(path)):
        raise BoxsegError(f"{found[1]}:// is a URL, but boxseg takes local paths only; mount it, or copy the files")
    return Path(path)


@contextmanager
def claim(folder: Path, kind: str) -> Iterator[None]:
    """Hold `folder` for one job. It must be new, empty, or an earlier output of the same `kind`."""
    from filelock import FileLock, Timeout

    require_local(folder)
    marker, lock = folder / MARKER, FileLock(folder / f"{MARKER}.lock", timeout=0)
    if folder.exists() and not folder.is_dir():
        raise BoxsegError(f"{folder}: is a file; --out needs a folder")
    if marker.exists():
        if (found := read_text(marker).strip()) != kind:
            raise BoxsegError(f"{folder}: holds a boxseg {found}, not a {kind}; choose another --out")
    elif folder.exists() and any(not name.startswith(".") for name in os.listdir(folder)):  # noqa: PTH208
        raise BoxsegError(f"{folder}: is not empty and boxseg did not write it; choose another --out")
    write_text(marker, kind + "\n")
    try:
        lock.acquire()
    except Timeout:
        raise BoxsegError(f"{folder}: another boxseg job is writing to it") from None
    try:
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        yield
    finally:
        lock.release()
