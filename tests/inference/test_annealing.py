import os
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull

from boxseg.engine.recipes import load_panoptic_recipe
from boxseg.inference.panoptic.annealing import Chains, Landscape, anneal
from boxseg.inference.panoptic.energy import hull_part
from boxseg.inference.panoptic.leaves import AREA, Leaves
from boxseg.inference.panoptic.moves import draw_chains
from boxseg.structures.masks import BoxMask
from boxseg.structures.panoptic_recipe import EnergySettings, SearchSettings
from boxseg.structures.windows import Window

CPU = torch.device("cpu")
ENERGIES = {"printed": load_panoptic_recipe("paper", {}).energy, "default": EnergySettings(claim=1)}


def problem(seed, count, masked=True):
    """Random leaves in a 30×40 image, with a masked and a bare detection."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((30, 40))
    coarse = np.hypot(y[..., None] - rng.uniform(0, 30, count), x[..., None] - rng.uniform(0, 40, count)).argmin(-1)
    mask = BoxMask(Window(4, 5, 20, 21), np.hypot(*np.indices((16, 16)) - 7.5) < 8) if masked else None
    boundary = np.kron(rng.random((6, 8)), np.ones((5, 5))).astype(np.float32)
    leaves = Leaves.of(coarse.astype(np.int32), boundary, [mask, None])
    boxes = np.array([[4, 5, 20, 21], [15.5, 8, 37, 28.0]])
    return leaves, rng.normal(size=(leaves.count, 3)), boxes, [0.9, 0.7], [mask and mask.full((30, 40)), None]


def hull_area(region):
    y, x = np.nonzero(region)
    return ConvexHull(np.vstack([np.column_stack([x + a, y + b]) for a in (0, 1) for b in (0, 1)])).volume


def plain_energy(labels, leaves, features, boxes, scores, masks, w):
    """Equations 6 to 9 and the added terms, pixel by pixel, with the exact hull."""
    image, s = labels[leaves.map], np.sqrt(AREA / leaves.map.size)
    strength = {
        frozenset(pair): value for pair, value in zip(leaves.tree.graph.edges.T.tolist(), leaves.strengths, strict=True)
    }
    cracks = [
        (labels[a], labels[b], strength[frozenset((a, b))])
        for grid in (leaves.map, leaves.map.T)
        for a, b in zip(grid[1:].ravel().tolist(), grid[:-1].ravel().tolist(), strict=True)
        if a != b
    ]
    total = sum(w.cut * s * (w.edge - value) for a, b, value in cracks if a != b)
    for label in np.unique(image):
        region = image == label
        (y, x), area = np.nonzero(region), region.sum() * s * s
        total += w.region + w.size * area**0.9 + (w.compactness and w.compactness * region.sum() / hull_area(region))
        total += w.coherence * area * np.log(1 + features[leaves.map[region]].var(0).sum() / w.noise)
        if label >= len(boxes):
            outer = min((value for a, b, value in cracks if (a == label) != (b == label)), default=1)
            inner = max((value for a, b, value in cracks if a == b == label), default=0)
            total += area * (w.outer * (outer - 1) ** 2 + w.inner * inner**2 + w.unknown)
        elif (mask := masks[label]) is not None:
            fit = (region & mask).sum() / (region | mask).sum() * scores[label]
            total += -w.mask * area * np.log(max(fit, 1e-9)) + w.claim * (mask.sum() * s * s + w.least) * (
                w.doubt - fit
            )
        else:
            x0, y0, x1, y1 = boxes[label]
            shared = max(0, min(x1, x.max() + 1) - max(x0, x.min())) * max(0, min(y1, y.max() + 1) - max(y0, y.min()))
            size = (x1 - x0) * (y1 - y0)
            fit = shared / (size + (np.ptp(x) + 1) * (np.ptp(y) + 1) - shared) * scores[label]
            for at, near, far in ((x, x0, x1), (y, y0, y1)):
                total += (
                    w.spread * s * s * ((s * (at + 0.5 - (near + far) / 2) / (s * (far - near)) ** w.alpha) ** 2).sum()
                )
            total += -w.box * np.log(max(fit, 1e-9)) + w.claim * (size * s * s / 2 + w.least) * (w.doubt - fit)
    return total


def search(case, energy, settings, seed=0):
    leaves, features, boxes, scores, _ = case
    return Landscape.of(leaves, features, boxes, scores, energy), draw_chains(leaves, boxes, settings, seed)


@pytest.mark.parametrize("energy", ENERGIES.values(), ids=ENERGIES)
@pytest.mark.parametrize("seed", range(4))
def test_the_running_energy_equals_a_per_pixel_one_after_random_moves(energy, seed):
    case = problem(seed, 25)
    job = search(case, energy, SearchSettings(steps=150, chains=3, temperature=3e4, cooling=0.97), seed)
    job[1].starts[:] = np.random.default_rng(seed).integers(12, size=job[1].starts.shape)
    (outcome,) = anneal([job], energy, CPU)
    for labels, start, found in zip(outcome.labels, job[1].starts, outcome.energies, strict=True):
        assert (labels != start).any()
        hull_slack = 0.25 * abs(energy.compactness) * len(np.unique(labels))
        assert found == pytest.approx(plain_energy(labels, *case, energy), rel=2e-5, abs=5 + hull_slack)


def test_the_hull_from_16_directions_exceeds_the_exact_one_within_its_bound():
    """Over a side of length c there is at most c²·tan(π/16)/4 too much, and the sides add up to π diameters at most."""
    leaves = problem(0, 25)[0]
    for members in np.random.default_rng(0).random((40, leaves.count)) < 0.2:
        reach, exact = leaves.geometry[1][members].max(0), hull_area(members[leaves.map]) * leaves.scale**2
        diameter = (reach[:8] + reach[8:]).max()
        assert -1e-6 <= hull_part(reach, np.roll(reach, -1)).sum() - exact <= 0.16 * diameter**2


@pytest.mark.parametrize("energy", ENERGIES.values(), ids=ENERGIES)
@pytest.mark.parametrize("seed", range(3))
def test_annealing_finds_the_brute_force_optimum(energy, seed):
    case = problem(seed, 5, masked=False)
    landscape, chains = search(case, energy, SearchSettings(chains=4, temperature=1e5, cooling=0.998))
    states = np.array(list(product(range(7), repeat=5)), np.int32)  # two detections and five unknown regions
    every = Chains(states, np.zeros((len(states), 0, 4), np.int32), np.zeros((len(states), 0), np.float32))
    found, exhaustive = anneal([(landscape, chains)], energy, CPU)[0], anneal([(landscape, every)], energy, CPU)[0]
    assert found.energies.min() == pytest.approx(exhaustive.energies.min(), abs=1)


def test_the_best_state_is_returned_and_not_the_last():
    case, energy = problem(0, 25), ENERGIES["default"]
    landscape, hot = search(case, energy, SearchSettings(steps=300, temperature=1e9, cooling=1))
    still = replace(hot, limits=np.full_like(hot.limits, -np.inf))
    after, before = anneal([(landscape, hot), (landscape, still)], energy, CPU)
    assert (after.energies <= before.energies).all()


TWINS = """
import sys; sys.path[:0] = sys.argv[1:]
from test_annealing import *
from boxseg.inference.panoptic import annealing_triton
from boxseg.inference.panoptic.energy import Weights
energy, on_gpu = ENERGIES["default"], torch.cuda.is_available()
settings = SearchSettings(steps=40, temperature=2e4, cooling=0.9, start=0.2)
jobs = [search(problem(seed, 9 + seed), energy, settings, seed) for seed in (0, 1)]
for _, chains in jobs:
    chains.starts[:] = np.random.default_rng(0).integers(9, size=chains.starts.shape)
weights = Weights.of(energy)
found = annealing_triton.search(jobs, weights, torch.device("cuda" if on_gpu else "cpu"))
for ours, theirs, (_, chains) in zip(found, anneal(jobs, energy, CPU), jobs):
    assert (ours.labels != chains.starts).any()
    np.testing.assert_array_equal(ours.labels, theirs.labels)
    np.testing.assert_allclose(ours.energies, theirs.energies, rtol=1e-4, atol=5)
"""


def test_the_triton_kernel_equals_the_numba_kernel():
    pytest.importorskip("triton")
    interpret = {} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"}
    command = [sys.executable, "-c", TWINS, os.path.dirname(__file__)]  # noqa: PTH120
    result = subprocess.run(command, env=os.environ | interpret, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


def test_the_triton_kernel_compiles_for_an_h100():
    """The interpreter takes code that the compiler refuses."""
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from boxseg.inference.panoptic.annealing_triton import _search
    from boxseg.inference.panoptic.energy import Weights

    sizes = {"CHAINS": 2, "STEPS": 3000, "LEAVES": 512, "EDGES": 2048}
    kinds = {"w": Weights(*["fp32"] * len(Weights._fields)), "inside": "*u8"} | dict.fromkeys(sizes, "constexpr")
    kinds |= dict.fromkeys(("sizes", "edges", "states", "moves"), "*i32")
    source = triton.compiler.ASTSource(_search, {name: kinds.get(name, "*fp32") for name in _search.arg_names}, sizes)
    assert triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8}).asm["cubin"]
