"""Installing from a wheel and from git into clean environments, and using boxseg there."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from boxseg.experiments.benchmarks.harness import show

_USES = {
    "onnx": "-m boxseg export demo-output/run --format onnx --out exported",
    "pydensecrf": "-m boxseg train demo-output/boxes.csv --config demo --rounds 2 --trainer.max_steps 4 "
    "--crf.backend pydensecrf --out crf",
    "dicom": "-c __import__('pydicom')",
    "nyu": "-c __import__('h5py')",
    "contrib": "-m boxseg label demo-output/boxes.csv --method mcg --leaves slic --out slic",
}


def main() -> None:
    checkout = Path.cwd()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*words: object, cwd: Path = folder) -> None:
            if (result := subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)).returncode:
                sys.exit(f"{words}: {result.stderr[-2000:]}")

        run("git", "clone", checkout, "source")
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./source")
        (wheel,) = folder.glob("*.whl")
        files = zipfile.ZipFile(wheel).namelist()
        assert {file.split("/")[0] for file in files if ".dist-info" not in file} == {"boxseg"}
        for needed in (
            "py.typed",
            "experiments/recipes/quick.yaml",
            "experiments/recipes/panoptic/paper.yaml",
            "weights/boundary.safetensors",
            "weights/box-sam.safetensors",
            "weights/box-sam.onnx",
        ):
            assert any(file.endswith(needed) for file in files), needed
        run(sys.executable, "-m", "venv", "env")
        python = folder / "env" / "bin" / "python"
        for place, source in (("git", f"git+file://{checkout}"), ("wheel", wheel)):
            (cwd := folder / place).mkdir()
            run(python, "-m", "pip", "uninstall", "-y", "boxseg")
            run(python, "-m", "pip", "install", source)
            run(python.with_name("boxseg"), "demo", cwd=cwd)
            run(
                python,
                *[
                    "-m",
                    "boxseg",
                    "panoptic",
                    "demo-output/images",
                    "--config",
                    "paper",
                    "--detections",
                    "none",
                    "--out",
                    "p",
                ],
                cwd=cwd,
            )
            show(place, "the demo and a recipe by name ran")
        for extra, words in _USES.items():
            run(python, "-m", "pip", "install", f"{wheel}[{extra}]")
            run(python, *words.split(), cwd=cwd)
            show(f"the extra {extra}", "works")
