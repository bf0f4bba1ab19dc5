import pytest
import torch
import torch.nn.functional as F
from skimage.data import coffee

from boxseg.ops.crf import dense_crf
from boxseg.ops.decisions import best_classes
from boxseg.structures.recipe import CrfSettings

IMAGES = torch.tensor(coffee()[::5, ::5].copy())[None]


def blobs(classes, batch=1):
    torch.manual_seed(classes)
    return F.interpolate(2 * torch.randn(batch, classes, 6, 6), IMAGES.shape[1:3], mode="bilinear")


@pytest.mark.parametrize("classes", [2, 21, 40])
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("settings", [{}, {"bilateral_xy": 67, "bilateral_rgb": 3, "gaussian_xy": 1}])
def test_it_agrees_with_pydensecrf(classes, portable, settings):
    pytest.importorskip("pydensecrf")
    scores = blobs(classes)
    expected = dense_crf(scores, IMAGES, CrfSettings(backend="pydensecrf", **settings)).argmax(1)
    assert (scores.argmax(1) != expected).float().mean() > 0.03
    assert (dense_crf(scores, IMAGES, CrfSettings(**settings), portable).argmax(1) == expected).float().mean() > 0.998


def test_the_images_of_a_batch_do_not_mix():
    scores, images = blobs(5, 2), torch.cat([IMAGES, IMAGES.flip(2)])
    apart = torch.cat([dense_crf(scores[k : k + 1], images[k : k + 1], CrfSettings()) for k in range(2)])
    torch.testing.assert_close(dense_crf(scores, images, CrfSettings()), apart, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(80, 120), (170, 201), (37, 50), (1500, 1900), (1, 700)])
def test_best_classes_has_the_best_score_at_any_size(shape):
    scores = blobs(9)
    full = F.interpolate(scores, shape, mode="bilinear")[0]
    chosen = full.gather(0, best_classes(scores[0], shape)[None].long())[0]
    torch.testing.assert_close(chosen, full.amax(0), atol=1e-4, rtol=0)


def test_best_classes_is_the_argmax_at_full_size():
    scores = blobs(9)
    assert (
        best_classes(scores[0], (170, 201)) == F.interpolate(scores, (170, 201), mode="bilinear")[0].argmax(0)
    ).all()
