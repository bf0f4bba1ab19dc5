"""The pages, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

import boxseg
import fabricate

HOSTILE = "</script><img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def open_page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))

        def visit(path):
            page.goto(path.resolve().as_uri())
            return page

        yield visit
        assert not faults


def test_masks_come_worst_first_filter_by_class_and_names_stay_text(open_page, tmp_path):
    labels = boxseg.label(fabricate.coco(tmp_path, names=(HOSTILE, "square")), tmp_path / "out", method="ellipse")
    page = open_page(boxseg.report(labels))
    qualities = sorted(
        row["quality"] for row in json.loads((labels.path / "instances.json").read_text())["annotations"]
    )
    assert list(map(float, page.locator("figure b").all_inner_texts())) == pytest.approx(qualities, abs=0.0051)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 50).length") == 8
    page.select_option("#class", "1")
    assert [HOSTILE in text for text in page.locator("figure").all_inner_texts()] == [True] * 4
    assert page.title() == "out · boxseg"


def test_a_hundred_thousand_masks_are_paged(open_page, tmp_path):
    labels = boxseg.label(fabricate.table(tmp_path), tmp_path / "out", method="box").path
    document = json.loads((labels / "instances.json").read_text())
    document["annotations"] = [row | {"id": k} for k, row in enumerate(document["annotations"] * 12_500)]
    (labels / "instances.json").write_text(json.dumps(document))
    page = open_page(boxseg.report(labels, pictures=50))
    page.click("#next")
    assert (page.inner_text("#position"), page.locator("figure").count()) == ("121–240 of 100000", 120)
    page.fill("#search", "IM2")
    assert page.inner_text("#position") == "1–120 of 25000"


def test_runs_and_predictions_have_pages(open_page, trained, voc, tmp_path):
    page = open_page(boxseg.report(trained, tmp_path / "run.html"))
    assert page.locator("figure b").all_inner_texts() == ["loss", "val/box_miou", "val/miou"]
    assert f"{100 * trained.rounds[0]['val/miou']:.1f}" in page.inner_text("table")
    assert (
        open_page(boxseg.report(boxseg.predict(trained, voc, tmp_path / "masks"))).locator("figure img").count() == 11
    )


def test_images_that_are_ticked_stay_out_of_the_conversion(open_page, tmp_path):
    labels = boxseg.label(fabricate.table(tmp_path), tmp_path / "labels", method="box")
    page = open_page(boxseg.report(labels))
    page.get_by_label("im2").first.check()
    assert page.locator("input:checked").count() == 2  # both of its masks
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(rejected := tmp_path / download.value.suggested_filename)
    boxseg.convert(labels, tmp_path / "yolo", to="yolo", leave_out=rejected)
    assert sorted(path.stem for path in tmp_path.glob("yolo/*/*/*")) == sorted(["im0", "im1", "im3"] * 2)
    rejected.write_text(f"images\\IM0.png\r\n{tmp_path}/images/im1.png\r\nval/im2.png\r\n")
    with pytest.raises(boxseg.BoxsegError, match=r"'val/im2\.png' is no image"):
        boxseg.convert(labels, tmp_path / "other", to="yolo", leave_out=rejected)
