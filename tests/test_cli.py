import json
import subprocess
import sys

import pytest
import yaml

import boxseg
import fabricate
from boxseg.cli import COMMANDS, Command, main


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
        code = "import sys; from boxseg.cli import main; main(sys.argv[1:]); print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code, *words], text=True).split())

    assert not {"pytorch_lightning", "timm", "transformers"} & loads("label", voc, "--out", tmp_path / "a")
    assert "torch" not in loads("check", voc) | loads(
        "convert", tmp_path / "a", "--to", "yolo", "--out", tmp_path / "b"
    )


def test_the_demo_needs_no_network_and_learns_its_photos(tmp_path):
    events = "('socket.connect', 'socket.getaddrinfo')"
    refuse = f"import os, sys; sys.addaudithook(lambda event, _: event in {events} and os._exit(9))"
    subprocess.run(
        [sys.executable, "-c", f"{refuse}; from boxseg.cli import run; run()", "demo"], cwd=tmp_path, check=True
    )
    out = tmp_path / "demo-output"
    assert len(list(out.glob("overlays/*.png"))) == len(list(out.glob("panoptic/panoptic/*.png"))) == 4
    assert boxseg.evaluate(out / "masks", boxseg.convert(out / "labels", tmp_path / "truth", to="coco")).miou > 0.7


@pytest.mark.parametrize("name", COMMANDS)
def test_help_describes_every_argument_of_the_function(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    text, command = " ".join(capsys.readouterr().out.split()), Command(name)
    assert {*command.positional, *command.named, *command.dicts} == command.parameters.keys() - {"settings"}
    for argument in command.parameters.keys() - {"settings"}:
        assert " ".join(command.descriptions[argument].split()[:2]) in text
    for setting in command.settings:
        assert f"--{setting.key}" in text or setting.key in command.named
        assert setting.description, setting.key


def test_help_and_the_version_load_nothing_heavy():
    code = """if True:
        import contextlib, sys
        from boxseg.cli import main
        for words in (["--help"], ["--version"], ["train", "--help"], ["panoptic", "--help"]):
            with contextlib.suppress(SystemExit):
                main(words)
        print(*sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert f"boxseg {boxseg.__version__}\n" in printed
    assert "turn boxes into masks" in printed
    assert not {"numpy", "torch", "PIL", "yaml", "jsonargparse"} & set(printed.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("train a b --out o --rounds=2 --val_split=x", {"data": ["a", "b"], "rounds": 2, "val_split": "x"}),
        (
            "train a --out=o --optimiser.lr=0.002 --warm-start False",
            {"settings": {"optimiser.lr": "0.002", "warm_start": "False"}},
        ),
        ("train a --out o --data.crop_size=None --rounds=None", {"settings": {"data.crop_size": None}, "rounds": None}),
        (
            "train a --out o --true-masks 10% --wandb p --wandb.overlays 2",
            {"true_masks": 0.1, "wandb": "p", "settings": {"wandb.overlays": "2"}},
        ),
        ("train a --out o --loss a.B --loss.init_args.c=1", {"settings": {"loss": "a.B", "loss.init_args.c": "1"}}),
        ("train a --out o --true-masks names.txt", {"true_masks": "names.txt"}),
        (
            "label a --out o --levels -1,1 --bands=[3,2,1] --plain=True",
            {"levels": [-1, 1], "bands": [3, 2, 1], "plain": True},
        ),
        ("label a --out o --plain=False --detections none", {"detections": "none"}),
        (
            "label a --out o --method.min-area -3 --method.box-sam.reach=0.1",
            {"method_options": {"min_area": "-3", "box-sam.reach": "0.1"}},
        ),
        ("predict m a --out o --crf false --scales 1", {"model": "m", "crf": False, "scales": [1]}),
        (
            "panoptic a --out o --known a,b --threshold 0.5 --masks-from.reach 0.1",
            {"known": "a,b", "settings": {"threshold": "0.5"}, "masks_from_options": {"reach": "0.1"}},
        ),
    ],
)
def test_options_in_every_spelling(line, expected):
    name, *words = line.split()
    assert Command(name).parse(words) == {"data": ["a"] if name == "train" else "a", "out": "o"} | expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give a command"),
        ("lable a", "did you mean label?"),
        ("label a", "required: --out"),
        ("label a --out", "--out needs a value"),
        ("label a --out o --sample many", "--sample: must be a whole number, not 'many'"),
        ("label a --out o --leaves slick", "did you mean slic?"),
        ("label a --out o --plain=perhaps", "must be true or false"),
        ("label a --out o --threshold 3", "--method.threshold"),
        ("train a --out o --warm_strat false", "did you mean --warm_start?"),
        ("train a --out o --optimiser.lr --rounds 2", "--optimiser.lr needs a value"),
    ],
)
def test_a_wrong_command_line_is_named(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(*line.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "section", "key"),
    [
        ("train --config quick --rounds=3 --optimiser.lr=3", "optimiser", "lr"),
        ("panoptic --search.chains 3", "search", "chains"),
    ],
)
def test_a_printed_recipe_can_be_given_back(line, section, key, tmp_path, capsys):
    assert run(*line.split(), "--print_config") == 0
    printed = capsys.readouterr().out
    assert yaml.safe_load(printed)[section][key] == yaml.safe_load(printed).get("rounds", 3) == 3
    assert run(line.split()[0], "--config", fabricate.write(tmp_path / "own.yaml", printed), "--print_config") == 0
    assert capsys.readouterr().out == printed


def test_printing_the_arguments_does_nothing_else(voc, tmp_path, capsys):
    assert run("label", voc, "--out", tmp_path / "out", "--method.reach", 0.1, "--print_config") == 0
    assert yaml.safe_load(capsys.readouterr().out).items() >= {"data": str(voc), "seed": 0, "sample": None}.items()
    assert not (tmp_path / "out").exists()
