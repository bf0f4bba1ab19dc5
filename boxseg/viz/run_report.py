"""The page of a run: its rounds, curves and classes."""

import math
from pathlib import Path
from typing import Any

import yaml

from boxseg.io.files import read_text
from boxseg.io.private_paths import last_name, without_paths
from boxseg.store.run_folder import RunFolder
from boxseg.viz.page import write_page

_WIDTH, _HEIGHT, _MOST_POINTS = 400, 200, 800


def _chart(name: str, curve: dict[int, float], steps_in_round: int) -> dict[str, Any]:
    points = sorted(curve.items())[:: 1 + len(curve) // _MOST_POINTS]
    steps, low, high = max(curve), min(curve.values()), max(curve.values())
    return {
        "name": name,
        "points": [
            (round(_WIDTH * x / steps, 1), round(_HEIGHT * (high - y) / (high - low or 1), 1)) for x, y in points
        ],
        "rounds": [_WIDTH * step / steps for step in range(steps_in_round, steps, steps_in_round)],
        "low": low,
        "high": high,
        "steps": steps,
    }


def write_run_report(run: RunFolder, path: Path) -> None:
    state, charts, classes = run.read(), [], []
    for name, logged in sorted(run.curves().items()):
        curve = {step: value for step, value in logged.items() if math.isfinite(value)}
        if curve and name.startswith(("iou/", "box_iou/")):
            classes.append((name.partition("/")[2], curve[max(curve)]))
        elif curve:
            charts.append(_chart(name, curve, state["steps"]))
    recipe = without_paths(yaml.safe_load(read_text(run.path / "config.yaml")))
    config = yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True)
    sources = [source.rpartition(" (") for source in state.get("data", ())]
    state["data"] = [last_name(path) + bracket + selection for path, bracket, selection in sources]
    write_page(
        path,
        "run.html",
        title=run.path.resolve().name,
        state=state,
        charts=charts,
        classes=classes,
        config=config,
    )
