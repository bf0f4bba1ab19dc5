"""Reading a label folder image by image, as boxseg's own commands do."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from boxseg.io.files import PathLike, file_digest
from boxseg.io.images import read_header
from boxseg.io.mask_files import read_class_image
from boxseg.io.processes import map_cores
from boxseg.store.database import Database, transaction
from boxseg.store.layout import INSTANCES, Kind, semantic_path
from boxseg.store.opening import open_for_reading
from boxseg.store.replay import ImageState
from boxseg.store.views import Views
from boxseg.structures.catalogue import Catalogue
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import ClassImage
from boxseg.structures.records import ClassMap, Sample
from boxseg.structures.rendering import recorded_rendering
from boxseg.structures.windows import Mask


class FolderReader:
    """A complete label folder, as it was when it was opened. `images` is where its images are, if they have moved."""

    def __init__(self, path: PathLike, images: PathLike | None = None) -> None:
        try:
            self.path, self._images = Path(path), Path(images) if images else None
        except TypeError as error:
            raise BoxsegError(f"a label folder and its images are given by their paths: {error}") from error
        self._use(open_for_reading(self.path))

    def _use(self, views: Views) -> None:
        self._views = views
        self.image_root = self._images or Path(views.manifest["image_root"])
        self.rendering = recorded_rendering(views.manifest)
        self._forget_snapshot()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Path | None]]:
        return type(self), (self.path, self._images)

    @property
    def manifest(self) -> dict[str, Any]:
        return self._views.manifest

    @property
    def classes(self) -> ClassMap:
        return self._views.classes

    @property
    def kind(self) -> Kind:
        """`objects`, `class maps` (a semantic model's) or `partitions`."""
        return self._views.kind

    def _image_key(self, database: Database, image: PathLike) -> int:
        key = database.image_key(image) if isinstance(image, str) else None
        if key is None:
            sample = Catalogue(self.samples.values(), self.path).one(image)
            key = database.image_key(sample.name)
        assert key is not None
        return key

    def _forget_snapshot(self) -> None:
        for name in ("samples", "_by_stem", "edited_images"):
            self.__dict__.pop(name, None)

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """Each image by its name, with its edited objects as boxes. `read_mask` decodes their masks."""
        return {state.image.name: state.sample(self.image_root, self.rendering) for state in self.states()}

    @cached_property
    def edited_images(self) -> set[str]:
        with transaction(self._views.database) as database:
            edited = database.latest_edits()
            return {name for name, key in database.image_keys().items() if key in edited}

    def states(self) -> Iterator[ImageState]:
        with transaction(self._views.database) as database:
            yield from (ImageState(image, self.classes) for image in database.images())

    def state(self, sample: Sample, with_edits: bool = True) -> ImageState:
        """All that the folder has for one of its `samples`."""
        with transaction(self._views.database) as database:
            return ImageState(database.image(self._image_key(database, sample.name), with_edits), self.classes)

    def semantic(self, sample: Sample) -> ClassImage:
        """The class map of one of its `samples`. The PNG is quicker to read, where it cannot lack an edit."""
        path = semantic_path(self.path, sample.name)
        if sample.name in self.edited_images or self._views.read_only:
            return self.state(sample).class_map()
        return read_class_image(path, sample.shape, self.classes)

    def reviewed_pixels(self, sample: Sample) -> Mask | None:
        """(H, W): where a person has had the last word on the class map of one of its `samples`; None if nowhere."""
        return self.state(sample).reviewed_pixels() if sample.name in self.edited_images else None

    @property
    def edits_fingerprint(self) -> str | None:
        """Of the edits that stand, and of how the masks under them were made; None if there is no edit."""
        with transaction(self._views.database) as database:
            edits = [(key, edit.target, edit.changes) for key, edit in database.standing_edits()]
        job = [self.manifest.get(key) for key in ("inputs", "method", "settings", "seed", "weights")]
        return digest(edits, job) if edits else None

    @property
    def fingerprint(self) -> str:
        """Of the masks and their edits. For a folder of version 1 it is the one that runs on it have recorded."""
        edits = self.edits_fingerprint if self.manifest["format_version"] > 1 else None
        return edits or digest(file_digest(self.path / INSTANCES), self.manifest["inputs"])

    @property
    def has_instances(self) -> bool:
        return any(box.state == "rejected" or not box.crowd for each in self.samples.values() for box in each.boxes)

    def changed_images(self) -> list[Path]:
        """Those whose files are no longer the ones that the masks were made from."""
        with transaction(self._views.database) as database:
            digests = {image.name: image.image_digest for image in database.images(bare=True)}
        samples = [sample for sample in self.samples.values() if digests[sample.name]]
        found = map_cores(lambda sample: file_digest(sample.path), samples)
        return [sample.path for sample, now in zip(samples, found, strict=True) if now != digests[sample.name]]

    def require_images(self) -> None:
        if missing := [sample.path for sample in self.samples.values() if not sample.path.is_file()]:
            raise BoxsegError(
                f"{self.path}: {len(missing)} of its images are gone, such as {missing[0]}; "
                "--images DIR says where they are now"
            )
        samples = list(self.samples.values())
        headers = map_cores(lambda sample: read_header(sample.path, self.rendering.page), samples)
        for sample, header in zip(samples, headers, strict=True):
            if (header.upright if sample.upright else header.stored) != sample.shape:
                raise BoxsegError(f"{sample.path}: no longer has the size of its mask in {self.path}")

    @cached_property
    def _by_stem(self) -> dict[str, list[Sample]]:
        index = defaultdict(list)
        for sample in self.samples.values():
            index[sample.path.stem].append(sample)
        return index

    def find(self, sample: Sample) -> Sample | None:
        """Our record of a data set's image: the same file or a copy; or, if that cannot be told, the same name."""
        named = self.samples.get(sample.name)
        found = named if named and named.path == sample.path else self._copy_of(sample, named)
        if found and found.shape != sample.shape:
            raise BoxsegError(f"{self.path}: its mask of {sample.name} has another size than {sample.path}")
        return found

    def _copy_of(self, sample: Sample, named: Sample | None) -> Sample | None:
        namesakes = self._by_stem.get(sample.path.stem, [])
        comparable = [other for other in namesakes if other.path.suffix == sample.path.suffix and other.path.is_file()]
        for other in sorted(comparable, key=lambda other: other.name != sample.name):
            if other.path.samefile(sample.path) or filecmp.cmp(other.path, sample.path, False):
                return other
        return None if named in comparable else named
