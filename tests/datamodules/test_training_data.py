import numpy as np
from torch.utils.data import BatchSampler

from boxseg.datamodules.augmentation import training_transform
from boxseg.datamodules.sampling import DrawSampler
from boxseg.structures.recipe import DataSettings
from fabricate import scene


def batches(rank=0, ranks=1, done=0):
    sampler = DrawSampler(6, batch_size=4, batches=3, seed=0, rank=rank, ranks=ranks, done=lambda: done)
    return [[(int(draw), draw.seed) for draw in batch] for batch in BatchSampler(sampler, 4 // ranks, False)]


def test_a_step_sees_the_same_crops_on_any_number_of_ranks_and_after_resuming():
    whole = batches()
    assert [sorted(a + b) for a, b in zip(batches(0, 2), batches(1, 2), strict=True)] == [sorted(b) for b in whole]
    assert batches(done=2)[0] == whole[2]
    assert sorted(index for batch in whole for index, _ in batch) == sorted(2 * list(range(6)))


def test_each_epoch_shows_every_example_in_a_new_order():
    sampler = DrawSampler(7, batch_size=4, batches=2, seed=0)
    first, second = list(sampler), list(sampler)
    assert set(first) == set(second) == set(range(7))
    assert first != second
    assert len({draw.seed for draw in first + second}) == 16


def test_masks_are_padded_with_ignore_and_never_blended():
    image, objects = scene(0)
    transform = training_transform(DataSettings(crop_size=160), ignore=65535)
    transform.set_random_seed(1)
    mask = transform(image=image, mask=np.where(objects[0][2], 300, 0).astype(np.uint16))["mask"]
    assert (mask.shape, set(np.unique(mask))) == ((160, 160), {0, 300, 65535})
