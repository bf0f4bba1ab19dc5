"""The job that fills a label folder. Decoding, computing and writing overlap, and finished images are left alone."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from boxseg.engine.data import log, summarise
from boxseg.engine.team import Team
from boxseg.io.files import claim
from boxseg.io.images import read_sample
from boxseg.io.processes import map_cores
from boxseg.io.threads import map_threads
from boxseg.store.label_writer import LabelWriter, Provenance
from boxseg.store.results import Result
from boxseg.structures.errors import ImageError
from boxseg.structures.records import Box, ClassMap, Dataset, Pixels, Problem, Sample
from boxseg.structures.scene import Scene

Producer = Callable[[Sequence[Scene]], Iterable[Result]]
Detect = Callable[[Pixels], tuple[Box, ...]]
_PIXELS_IN_FLIGHT = 100e6
_PIXELS_PER_CHUNK = 12e6
_MAX_PADDING = 1 / 12  # empty places in the last batch, for each box of a chunk


@dataclass(frozen=True)
class Summary:
    """What a job that writes a label folder did."""

    path: Path
    written: int
    reused: int
    """Images that an earlier run had done."""
    problems: tuple[Problem, ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        kinds = [problem.severity for problem in self.problems]
        return (
            f"{self.path}: {self.written} images written, {self.reused} already done, "
            f"{kinds.count('image skipped')} skipped; {kinds.count('box left out')} boxes left out"
        )


def read_scene(sample: Sample, classes: ClassMap, detect: Detect | None = None) -> Scene:
    """Decode an image. If there is a detector, its boxes replace the data set's."""
    image = read_sample(sample)
    return Scene.of(replace(sample, boxes=detect(image)) if detect else sample, image, classes)


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(sample.shape[0] * sample.shape[1] for sample in samples)


def _chunks(samples: Sequence[Sample], batch: int) -> Iterator[list[Sample]]:
    """Runs of images whose boxes nearly fill a whole number of batches. An image with no box counts as one box."""
    chunk: list[Sample] = []
    boxes = 0
    for sample in samples:
        chunk.append(sample)
        boxes += max(1, len(sample.objects))
        padding = -boxes % batch
        if padding <= _MAX_PADDING * boxes or _pixels(chunk) >= _PIXELS_PER_CHUNK:
            yield chunk
            chunk, boxes = [], 0
    if chunk:
        yield chunk


def _load(chunk: Sequence[Sample]) -> float:
    """The share of the memory for images that a chunk takes."""
    return _pixels(chunk) / _PIXELS_IN_FLIGHT


def fill_folder(
    dataset: Dataset,
    out: Path,
    *,
    provenance: Provenance,
    produce: Producer,
    team: Team,
    batch: int = 1,
    inputs: Callable[[str], list[Path]] = lambda _: [],
    detect: Detect | None = None,
    forkable: bool = False,
) -> Summary:
    """Give each image of `dataset` a result in the label folder `out`, unless it has one that is up to date.

    Args:
        provenance: How the results are made. A folder that was made in another way is refused.
        produce: From scenes to their results. It is called from several threads.
        team: The ranks that share the images.
        batch: `produce` gets whole images with about a multiple of this many boxes.
        inputs: From an image's name to the other files that its result depends on.
        detect: Finds an image's boxes, in place of those of the data set.
        forkable: Whether the work meets the terms of `map_cores`, and so may run in forked processes.
    """
    writer = LabelWriter(out, dataset, provenance, detecting=detect is not None)

    def work(chunk: list[Sample]) -> tuple[int, int, dict[str, Problem]]:
        """How many images the chunk has, how many of them it wrote, and those that failed."""
        scenes, fingerprints, failures = [], [], {}
        for sample in chunk:
            try:
                fingerprint = writer.fingerprint(sample, inputs(sample.name))
                if not writer.reuse(sample, fingerprint):
                    scenes.append(read_scene(sample, dataset.classes, detect))
                    fingerprints.append(fingerprint)
            except ImageError as error:
                failures[sample.name] = Problem.of(sample.path, error)
        for scene, fingerprint, result in zip(scenes, fingerprints, produce(scenes), strict=True):
            writer.store(scene.sample, fingerprint, result)
        return len(chunk), len(scenes), failures

    with team.holding(claim(out, "label folder")):
        team.on_rank_zero(writer.begin)
        own = dataset.samples[team.rank :: team.size]
        written = 0
        failures: dict[str, Problem] = {}
        quiet = not log.isEnabledFor(logging.WARNING)
        with tqdm(total=len(own), desc=provenance.method, unit="image", mininterval=0.5, disable=quiet) as bar:
            spread = map_cores if forkable else map_threads
            for seen, done, failed in spread(work, list(_chunks(own, batch)), _load):
                written += done
                failures |= failed
                bar.update(seen)
        shares = team.gather((written, failures))
        written = sum(done for done, _ in shares)
        failures = dict(sorted(pair for _, failed in shares for pair in failed.items()))
        team.on_rank_zero(lambda: writer.finish(failures))
    if failures:
        log.warning(summarise(list(failures.values())))
    return Summary(
        out, written, len(dataset.samples) - written - len(failures), (*dataset.problems, *failures.values())
    )
