"""The docs' examples. Python is run; commands are run where they need no download or large data, and all must parse."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import fabricate
from boxseg.cli import COMMANDS, Command, main
from boxseg.engine.recipes import PANOPTIC_FOLDER, recipe_names
from boxseg.experiments import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [words[words.index("boxseg") + 1 :] for words in lines if "boxseg" in words]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    fabricate.table(tmp_path)
    fabricate.voc(tmp_path / "DATA", 3, 1)
    fabricate.save(tmp_path / "photos/coffee.png", fabricate.scene(0)[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        if words[0] in ("--version", "--help") or "--help" in words:
            continue
        assert words[0] in COMMANDS
        assert Command(words[0]).parse(words[1:]).get("config", "default") in recipe_names() + recipe_names(
            PANOPTIC_FOLDER
        )
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readmes_and_the_export_pages_examples_run(workplace, tiny_detector):
    small = {
        "train": ["--config", "demo", *fabricate.as_options(fabricate.TINY)],
        "panoptic": ["--detector", str(tiny_detector)],
    }
    for words in commands(PAGES[0]):
        assert main(words + small.get(words[0], [])) == 0, words
    for page in (PAGES[0], ROOT / "docs/export.md"):
        for block in blocks(page, "python"):
            exec(block, {})


@pytest.mark.parametrize("name", ["api", "box-sam", "instances", "labelling", "panoptic"])
def test_a_pages_examples_run(name, workplace, tiny_sam, tiny_detector):
    page, scope = ROOT / f"docs/{name}.md", {}
    for block in blocks(page, "python"):
        exec(block, scope)
    assert name != "api" or scope["class_map"].shape == scope["masks"].shape[1:] == (400, 600)
    small = {
        "train": ["--config", "demo", "--task", "instance", *fabricate.as_options(fabricate.TINY)],
        "predict": ["--detections", str(fabricate.detections(Path("d.json"), [0], lambda _: "coffee"))],
    }
    if name == "box-sam":
        small["train"] = ["--trainer.max_steps", "1", "--model.image_size", "64"]
    for words in (words for words in commands(page) if not {"BSDS500", "boundaries"} & set(words)):
        if "--out" in words:
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        if words[0] == "panoptic" and "--detections" not in words:
            words += ["--detector", str(tiny_detector)]
        assert main(words + small.get(words[0], []) + ["--model", str(tiny_sam)] * ("sam" in words)) == 0, words


def test_the_extending_pages_examples_run(workplace, monkeypatch):
    page, scope = ROOT / "docs/extending.md", {"__name__": "__main__"}
    monkeypatch.syspath_prepend(Path.cwd())
    fabricate.write(Path("boxes.txt"), "im0.png dog 10 20 40 50\nim0.png cat 50 20 90 50\n")
    for block in blocks(page, "python"):
        if module := re.match(r"# (\w+\.py)", block):
            fabricate.write(Path(module[1]), block)
        else:
            exec(block, scope)
    for words in commands(page):
        assert main(words) == 0, words
    assert len(Path("table/areas.csv").read_text().splitlines()) == 8


def test_the_reference_of_the_settings_is_current():
    remedy = "run python -m boxseg.experiments.settings_page > docs/settings.md"
    assert (ROOT / "docs/settings.md").read_text() == settings_page.page(), remedy
