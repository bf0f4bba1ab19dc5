import json
import subprocess
import sys

import pytest

import boxseg
import fabricate
from boxseg.cli.main import main


def run(*words):
    return main(list(map(str, words)))


def test_results_go_to_standard_output_and_progress_to_standard_error(voc, tmp_path, capsys):
    assert run("label", voc, "--out", tmp_path, "--method", "box", "--split", "val") == 0
    assert "ImageSets/Segmentation/val.txt: 3 images" in capsys.readouterr().err
    assert run("evaluate", tmp_path, voc, "--split", "val", "--json") == 0
    assert json.loads(capsys.readouterr().out)["objects"] == 6


def test_a_damaged_image_is_skipped_and_the_exit_status_says_so(tmp_path, capsys):
    data, image = fabricate.table(tmp_path), tmp_path / "images/im1.png"
    image.write_bytes(image.read_bytes()[:900])
    assert run("check", data) == 1
    assert "im1.png" in capsys.readouterr().out
    assert run("label", data, "--out", tmp_path / "out", "--method", "box") == 1
    assert "3 images written, 0 already done, 1 skipped" in capsys.readouterr().out
    assert "im1.png" in json.loads((tmp_path / "out/manifest.json").read_text())["skipped"][0]["file"]


def test_all_bad_files_are_named_at_once(tmp_path):
    data = fabricate.voc(tmp_path / "data")
    for name in ("im0", "im2"):
        fabricate.write(data / f"Annotations/{name}.xml", "<annotation>")
    result = fabricate.run("label", data, "--out", tmp_path / "out")
    assert result.returncode == 2
    assert [text in result.stderr for text in ("im0.xml", "im2.xml", "Traceback")] == [True, True, False]


def test_a_mistyped_option_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit, match="2"):
        run("label", "data", "--out", "out", "--metod", "box")
    assert "did you mean --method" in capsys.readouterr().err


def test_commands_load_only_what_they_need(voc, tmp_path):
    def loads(*words):
        code = "import sys; from boxseg.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code, *words], text=True).split())

    assert not {"pytorch_lightning", "timm", "transformers"} & loads("label", voc, "--out", tmp_path / "a")
    assert "torch" not in loads("check", voc) | loads(
        "convert", tmp_path / "a", "--to", "yolo", "--out", tmp_path / "b"
    )


def test_the_demo_needs_no_network_and_learns_its_photos(tmp_path):
    events = "('socket.connect', 'socket.getaddrinfo')"
    refuse = f"import os, sys; sys.addaudithook(lambda event, _: event in {events} and os._exit(9))"
    subprocess.run(
        [sys.executable, "-c", f"{refuse}; from boxseg.cli.main import run; run()", "demo"], cwd=tmp_path, check=True
    )
    out = tmp_path / "demo-output"
    assert len(list(out.glob("overlays/*.png"))) == len(list(out.glob("panoptic/panoptic/*.png"))) == 4
    assert boxseg.evaluate(out / "masks", boxseg.convert(out / "labels", tmp_path / "truth", to="coco")).miou > 0.7
