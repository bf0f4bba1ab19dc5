"""The tables of `masks.sqlite`. Every statement of SQL is here."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

from boxseg.io.coco_json import to_json
from boxseg.store.records import Action, Edit, ImageRecord, ObjectRecord, Segment, View
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Id, StoredMask, unused_id

_CACHE = 64_000  # kilobytes, at most
_PATIENCE = 3600  # seconds that one process waits for another's transaction

# Names and ids are JSON text, which holds any file name and any size of number, and tells 7 from "7".
_SCHEMA = """
CREATE TABLE images (
    key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    position INTEGER,  -- NULL while the image is away from the data set
    fingerprint TEXT NOT NULL, reusable INTEGER NOT NULL, fields TEXT NOT NULL, class_map BLOB, partition BLOB
);
CREATE TABLE objects (
    key INTEGER PRIMARY KEY AUTOINCREMENT, image INTEGER NOT NULL, id TEXT NOT NULL, position INTEGER,
    fingerprint TEXT NOT NULL, changed_at INTEGER NOT NULL, fields TEXT NOT NULL
);
CREATE TABLE edits (
    number INTEGER PRIMARY KEY, step INTEGER NOT NULL, time TEXT NOT NULL, action TEXT NOT NULL,
    image INTEGER NOT NULL, target INTEGER, height INTEGER NOT NULL, width INTEGER NOT NULL, changes TEXT NOT NULL
);
CREATE TABLE views (
    file TEXT, image INTEGER, digest TEXT NOT NULL, stamp TEXT NOT NULL, shows INTEGER NOT NULL,
    is_outdated INTEGER NOT NULL,    PRIMARY KEY (image, file)
) WITHOUT ROWID;
CREATE TABLE numbering (next_id TEXT NOT NULL);
INSERT INTO numbering VALUES ('1');
CREATE INDEX images_in_order ON images (position);
CREATE INDEX objects_by_image ON objects (image);
CREATE INDEX objects_by_id ON objects (id);
CREATE INDEX edits_by_image ON edits (image);
CREATE TRIGGER edits_stay BEFORE UPDATE ON edits BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
CREATE TRIGGER edits_remain BEFORE DELETE ON edits BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;
"""
image_values = attrgetter(
    "file_name", "id", "shape", "image_digest", "upright", "annotated", "split", "segments", "imported"
)
object_values = attrgetter("class_name", "corners", "mask", "bbox", "crowd", "difficult", "score", "state")
"""What the column `fields` holds of a record."""
_IMAGE_COLUMNS = "key, name, fingerprint, fields, class_map, partition"
_EDIT_COLUMNS = "number, step, time, action, target, height, width, changes"
_SAVE_OBJECT = "REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)"
_STANDING = "action != 'undo' AND number NOT IN (SELECT target FROM edits WHERE action = 'undo')"


@contextmanager
def transaction(file: Path, write: bool = False) -> Iterator["Database"]:
    """One consistent look at the database, or changes that are all on disk when the block ends, or none."""
    try:
        with closing(sqlite3.connect(file, timeout=_PATIENCE, isolation_level=None)) as connection:
            connection.execute(f"PRAGMA cache_size = -{_CACHE}")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Database(connection)
            connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        action = "written" if write else "read"
        raise BoxsegError(f"{file}: cannot be {action}: {error}; if the disk is full, free some space") from error
    except sqlite3.DatabaseError as error:
        raise BoxsegError(
            f"{file}: is damaged ({error}); restore it, or move it away to rebuild it from the views"
        ) from error


def create(file: Path) -> None:
    with transaction(file, write=True) as database:
        for statement in _SCHEMA.strip().split(";\n"):
            database.execute(statement)


def _object_row(image: int, record: ObjectRecord) -> tuple[object, ...]:
    id = str(record.id) if isinstance(record.id, int) else to_json(record.id)
    return record.key, image, id, record.position, record.fingerprint, record.changed_at, to_json(object_values(record))


def _typed_changes(values: dict[str, Any]) -> dict[str, Any]:
    """Fields of an `ObjectRecord` in their own types, from JSON's."""
    if "corners" in values:
        values["corners"] = tuple(values["corners"])
    if "mask" in values:
        values["mask"] = StoredMask(*values["mask"])
    return values


class Database:
    """The tables, within one `transaction`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self.execute = connection, connection.execute
        self._step: int | None = None

    def _value(self, query: str, *parameters: object) -> Any:
        row = self.execute(query, parameters).fetchone()
        return row and row[0]

    # Images

    def images(self, bare: bool = False) -> Iterator[ImageRecord]:
        """Those that the data set has now, in its order. If `bare`, without their pictures, objects and edits."""
        edited = self.latest_edits()
        columns = "key, name, fingerprint, fields, NULL, NULL" if bare else _IMAGE_COLUMNS
        for row in self.execute(f"SELECT {columns} FROM images WHERE position NOT NULL ORDER BY position"):
            yield self._image(row, with_objects=not bare, with_edits=not bare and row[0] in edited)

    def image(self, key: int, with_edits: bool = True) -> ImageRecord:
        row = self.execute(f"SELECT {_IMAGE_COLUMNS} FROM images WHERE key = ?", (key,)).fetchone()
        return self._image(row, with_objects=True, with_edits=with_edits)

    def _image(self, row: tuple[Any, ...], with_objects: bool, with_edits: bool) -> ImageRecord:
        key, name, fingerprint, fields, class_map, partition = row
        file_name, id, (height, width), image_digest, upright, annotated, split, segments, imported = json.loads(fields)
        image = ImageRecord(
            name=json.loads(name),
            file_name=file_name,
            id=id,
            shape=(height, width),
            fingerprint=fingerprint,
            image_digest=image_digest,
            upright=upright,
            annotated=annotated,
            split=split,
            segments=segments and [Segment(*segment) for segment in segments],
            imported=imported,
            class_map=class_map,
            partition=partition,
            key=key,
        )
        if with_objects:
            image.objects = list(self._objects(key))
        if with_edits:
            image.edits = [edit for _, edit in self._edits("image = ?", key)]
        return image

    def image_keys(self, with_absent: bool = False) -> dict[str, int]:
        rows = self.execute("SELECT name, key FROM images WHERE position NOT NULL OR ?", (with_absent,)).fetchall()
        return dict(zip(json.loads(f"[{','.join(name for name, _ in rows)}]"), (key for _, key in rows), strict=True))

    def positions(self) -> dict[int | None, int | None]:
        """Each image's place in the data set, by its key; None while it is away."""
        return dict(self.execute("SELECT key, position FROM images"))

    def image_key(self, name: str) -> int | None:
        key: int | None = self._value("SELECT key FROM images WHERE name = ? AND position NOT NULL", json.dumps(name))
        return key

    def save_image(self, image: ImageRecord, position: int | None) -> int:
        """Without its objects. Returns its key."""
        fields = json.dumps(image_values(image))
        row = image.key, json.dumps(image.name), position, image.fingerprint, fields, image.class_map, image.partition
        image.key = self.execute("REPLACE INTO images VALUES (?, ?, ?, ?, 1, ?, ?, ?)", row).lastrowid
        assert image.key
        return image.key

    def set_away(self, key: int) -> None:
        self.execute("UPDATE images SET position = NULL WHERE key = ?", (key,))
        self.execute("DELETE FROM views WHERE image = ?", (key,))

    def forget_fingerprints(self) -> None:
        """Have the next job make every image's masks anew."""
        self.execute("UPDATE images SET reusable = 0")

    def fingerprints(self) -> set[tuple[str, str]]:
        """Each image's name with the fingerprint of its result, where a job may reuse that."""
        rows = self.execute("SELECT name, fingerprint FROM images WHERE reusable")
        return {(json.loads(name), fingerprint) for name, fingerprint in rows}

    def kept_results(self) -> set[tuple[str, str, int]]:
        """The same for the masks whose boxes have gone from their image, with the number of those."""
        rows = self.execute(
            """SELECT name, objects.fingerprint, count(*) FROM objects JOIN images ON images.key = image
            WHERE reusable AND objects.fingerprint != images.fingerprint AND class_map IS NULL AND partition IS NULL
            GROUP BY image, objects.fingerprint"""
        )
        return {(json.loads(name), fingerprint, count) for name, fingerprint, count in rows}

    # Objects

    def _objects(self, image: int) -> Iterator[ObjectRecord]:
        rows = self.execute(
            """SELECT key, position, fingerprint, changed_at, '[' || id || ',' || fields || ']' FROM objects
            WHERE image = ? ORDER BY position IS NULL, position, key""",
            (image,),
        ).fetchall()
        parsed = json.loads(f"[{','.join(row[-1] for row in rows)}]")  # one call is several times quicker than many
        for (key, position, fingerprint, changed_at, _), (id, fields) in zip(rows, parsed, strict=True):
            class_name, corners, mask, bbox, crowd, difficult, score, state = fields
            yield ObjectRecord(
                class_name=class_name,
                corners=tuple(corners),
                mask=StoredMask(*mask),
                bbox=bbox,
                crowd=crowd,
                difficult=difficult,
                score=score,
                state=state,
                id=id,
                key=key,
                position=position,
                fingerprint=fingerprint,
                changed_at=changed_at,
            )

    def save_object(self, image: int, record: ObjectRecord) -> int:
        """Returns its key."""
        key = self.execute(_SAVE_OBJECT, _object_row(image, record)).lastrowid
        assert key
        return key

    def save_objects(self, image: int, records: Iterable[ObjectRecord]) -> None:
        self._connection.executemany(_SAVE_OBJECT, (_object_row(image, record) for record in records))

    def drop_object(self, record: ObjectRecord) -> None:
        self.execute("DELETE FROM objects WHERE key = ?", (record.key,))

    def find_object(self, id: Id) -> tuple[int, int] | None:
        """The keys of its image and of itself. `7` and `"7"` stand for each other where only one of them exists."""
        for spelling in (json.dumps(id), json.dumps(str(id)), json.dumps(id).strip('"')):
            if row := self.execute("SELECT image, key FROM objects WHERE id = ?", (spelling,)).fetchone():
                return row[0], row[1]
        return None

    def reserve_ids(self, ids: Iterable[Id]) -> None:
        """Keep `new_id` above these."""
        self.execute("UPDATE numbering SET next_id = ?", (str(max(self._next_id(), unused_id(ids))),))

    def _next_id(self) -> int:
        return int(self._value("SELECT next_id FROM numbering"))

    def new_id(self) -> int:
        """An annotation id that the folder has never had."""
        self.reserve_ids([id := self._next_id()])
        return id

    def renumber_duplicates(self) -> None:
        """Where objects share an id, the one whose box the data set has now keeps it."""
        shared = self.execute("SELECT id FROM objects GROUP BY id HAVING count(*) > 1").fetchall()
        for (id,) in shared:
            owners = self.execute(
                """SELECT objects.key FROM objects JOIN images ON images.key = image WHERE id = ?
                ORDER BY images.position IS NULL, objects.fingerprint != images.fingerprint, objects.key""",
                (id,),
            ).fetchall()
            for (key,) in owners[1:]:
                self.execute("UPDATE objects SET id = ? WHERE key = ?", (json.dumps(self.new_id()), key))

    # The log

    def log(self, image: ImageRecord, action: Action, target: int | None, changes: dict[str, Any]) -> None:
        """Append an edit. All of one transaction are one step."""
        self._step = self._step or self.latest_edit() + 1
        time = datetime.now(UTC).isoformat(timespec="seconds")
        row = self._step, time, action, image.key, target, *image.shape, json.dumps(changes)
        self.execute("INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _edits(self, condition: str, *parameters: object) -> Iterator[tuple[int, Edit]]:
        rows = self.execute(f"SELECT image, {_EDIT_COLUMNS} FROM edits WHERE {condition} ORDER BY number", parameters)
        for image, number, step, time, action, target, height, width, changes in rows:
            yield image, Edit(number, step, time, action, target, (height, width), _typed_changes(json.loads(changes)))

    def edits(self) -> list[tuple[int, Edit]]:
        """The whole log, each edit with its image's key."""
        return list(self._edits("1"))

    def standing_edits(self) -> list[tuple[int, Edit]]:
        """Those that have not been undone."""
        return list(self._edits(_STANDING))

    def latest_step(self, target: int | None = None) -> list[tuple[int, Edit]]:
        """The edits of the latest step that has not been undone; with a `target`, only those of that object."""
        chosen = f"{_STANDING} AND (target = ?1 OR ?1 IS NULL)"
        return list(self._edits(f"{chosen} AND step = (SELECT max(step) FROM edits WHERE {chosen})", target))

    def latest_edit(self) -> int:
        return int(self._value("SELECT max(number) FROM edits") or 0)

    def latest_edits(self) -> dict[int, int]:
        """For each image that has any, the number of its latest edit."""
        return dict(self.execute("SELECT image, max(number) FROM edits GROUP BY image"))

    # Views

    def views(self, image: int | None = None) -> dict[tuple[int, str], View]:
        """All of them, or those of the JSON files and of one image."""
        query = "SELECT file, image, digest, stamp, shows, is_outdated FROM views"
        rows = self.execute(f"{query} WHERE image IN (0, ?)", (image,)) if image else self.execute(query)
        return {(row[1], row[0]): View(*row) for row in rows}

    def save_view(self, view: View) -> None:
        self.execute("REPLACE INTO views VALUES (?, ?, ?, ?, ?, ?)", view)

    def outdate_views(self, image: int = 0) -> None:
        """Those of an image, or else the JSON files."""
        self.execute("UPDATE views SET is_outdated = 1 WHERE image = ?", (image,))

    def json_digests(self) -> dict[str, str]:
        return dict(self.execute("SELECT file, digest FROM views WHERE image = 0"))
