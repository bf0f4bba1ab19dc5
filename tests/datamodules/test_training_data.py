import numpy as np

from boxseg.datamodules.augmentation import training_transform
from boxseg.datamodules.sampling import StepBatches
from boxseg.structures.recipe import DataSettings
from fabricate import scene


def batches(rank=0, ranks=1, done=0):
    return list(StepBatches(6, 4, 3, 0, rank, ranks, lambda: done))


def test_a_step_sees_the_same_crops_on_any_number_of_ranks_and_after_resuming():
    whole = batches()
    assert [sorted(a + b) for a, b in zip(batches(0, 2), batches(1, 2), strict=True)] == [sorted(b) for b in whole]
    assert batches(done=2) == whole[2:]
    assert sorted(index for batch in whole for index, _ in batch) == sorted(2 * list(range(6)))


def test_masks_are_padded_with_ignore_and_never_blended():
    image, objects = scene(0)
    transform = training_transform(DataSettings(crop_size=160))
    transform.set_random_seed(1)
    mask = transform(image=image, mask=np.where(objects[0][2], 300, 0).astype(np.int32))["mask"]
    assert (mask.shape, set(np.unique(mask))) == ((160, 160), {-1, 0, 300})
