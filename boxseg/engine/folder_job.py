"""The job that fills a label folder. Decoding, computing and writing overlap, and finished images are left alone."""

import logging
from collections.abc import Callable, Iterator, Sequence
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
from boxseg.structures.records import Box, Dataset, Pixels, Problem, Sample

Producer = Callable[[Sequence[tuple[Sample, Pixels]]], Iterator[Result]]
_PIXELS_IN_FLIGHT = 100e6
_PIXELS_PER_CHUNK = 12e6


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


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(sample.shape[0] * sample.shape[1] for sample in samples)


def _chunks(samples: Sequence[Sample], batch: int) -> Iterator[list[Sample]]:
    """Runs of images whose boxes fill whole batches, where a short run can. An image with no box counts as one."""
    chunk: list[Sample] = []
    boxes = 0
    for sample in samples:
        chunk.append(sample)
        boxes += max(1, len(sample.objects))
        if -boxes % batch <= boxes // 12 or _pixels(chunk) >= _PIXELS_PER_CHUNK:
            yield chunk
            chunk, boxes = [], 0
    if chunk:
        yield chunk


def fill_folder(
    dataset: Dataset,
    out: Path,
    provenance: Provenance,
    produce: Producer,
    team: Team,
    batch: int = 1,
    inputs: Callable[[str], list[Path]] = lambda _: [],
    detect: Callable[[Pixels], tuple[Box, ...]] | None = None,
    forkable: bool = False,
) -> Summary:
    """`produce` gets whole images with about `batch` boxes in all; `inputs` names what else an image needs.

    `detect` gives an image its boxes. The work is `forkable` if it meets the terms of `map_cores`.
    """
    writer = LabelWriter(out, dataset, provenance, detecting=detect is not None)

    def work(chunk: list[Sample]) -> tuple[int, int, dict[str, Problem]]:
        todo, fingerprints, failures = [], [], {}
        for sample in chunk:
            try:
                fingerprint = writer.fingerprint(sample, inputs(sample.name))
                if not writer.has(sample, fingerprint):
                    image = read_sample(sample)
                    todo.append((replace(sample, boxes=detect(image)) if detect else sample, image))
                    fingerprints.append(fingerprint)
            except ImageError as error:
                failures[sample.name] = Problem.of(sample.path, error)
        for (sample, _), fingerprint, result in zip(todo, fingerprints, produce(todo), strict=True):
            writer.store(sample, fingerprint, result)
        return len(chunk), len(todo), failures

    with team.holding(claim(out, "label folder")):
        team.on_rank_zero(writer.begin)
        own = dataset.samples[team.rank :: team.size]
        written = 0
        failures: dict[str, Problem] = {}
        quiet = not log.isEnabledFor(logging.WARNING)
        with tqdm(total=len(own), desc=provenance.method, unit="image", mininterval=0.5, disable=quiet) as bar:
            spread = map_cores if forkable else map_threads
            for seen, done, failed in spread(work, list(_chunks(own, batch)), lambda c: _pixels(c) / _PIXELS_IN_FLIGHT):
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
