"""Taking in a class map that a person has painted on: each changed pixel goes to the object that it concerns."""

from dataclasses import dataclass

import cv2
import numpy as np

from boxseg.store.edits import Editor
from boxseg.store.records import ObjectRecord
from boxseg.store.replay import ImageState
from boxseg.structures.masks import BoxMask, ClassImage
from boxseg.structures.windows import Mask, Window

_REPAINTED = 0.9  # of an object's visible pixels; with so many in one other class, the object has changed its class
_REDRAWN = 0.1  # of a rejected object's box; a patch of this size may be a new mask for it
_LEAST_OBJECT = 16  # pixels; a smaller speck of paint stays in the class map, but is no object


@dataclass
class _Draft:
    """An object while the painted pixels are dealt out."""

    record: ObjectRecord
    before: BoxMask
    label: int
    gains: list[BoxMask]


def edit_objects(editor: Editor, state: ImageState, painted: ClassImage, changed: Mask) -> None:
    """Log the edits that make the objects agree with `painted` on the `changed` pixels."""
    drafts = [
        _Draft(record, _present_mask(state, record), state.classes.labels[record.class_name], gains=[])
        for record in state.objects
        if not record.crowd
    ]
    shown = state.class_map()
    for draft in drafts:
        if label := _new_class(draft, drafts, shown, painted, changed, len(state.classes)):
            editor.set_class(draft.record, state.classes.titles[label])
            draft.label = label
    for label in np.unique(painted[changed]).tolist():
        if 0 < label < len(state.classes):
            owners = [draft for draft in drafts if draft.label == label]
            for patch in _unowned_patches(changed & (painted == label), owners):
                if not _deal_out(patch, owners) and patch.foreground.sum() >= _LEAST_OBJECT:
                    editor.add(state.classes.titles[label], patch)
    for draft in drafts:
        _log_new_mask(editor, draft, shown, painted, changed, state.classes.ignore_index)


def _present_mask(state: ImageState, record: ObjectRecord) -> BoxMask:
    """A rejected object has no pixel, but paint in its box brings it back."""
    mask = state.mask(record)
    return BoxMask(mask.window, np.zeros_like(mask.foreground)) if record.state == "rejected" else mask


def _new_class(
    draft: _Draft, drafts: list[_Draft], shown: ClassImage, painted: ClassImage, changed: Mask, classes: int
) -> int | None:
    """The class that the whole object was repainted in, unless that only made it a part of the object round it."""
    window, label = draft.before.window, draft.label
    visible = draft.before.foreground & (shown[window.slices] == label)
    repainted = painted[window.slices][visible & changed[window.slices]]
    if not len(repainted):
        return None
    counts = np.bincount(repainted)
    new = int(counts.argmax())
    if new == label or not 0 < new < classes or counts[new] < _REPAINTED * visible.sum():
        return None
    is_swallowed = any(other.label == new and other.before.window.holds(window) for other in drafts)
    return None if is_swallowed else new


def _unowned_patches(pixels: Mask, owners: list[_Draft]) -> list[BoxMask]:
    """The connected parts of `pixels` that none of the objects has yet."""
    unowned = pixels.astype(np.uint8)
    for owner in owners:
        owner.before.paint(unowned, 0)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(unowned)
    windows = [Window(x, y, x + width, y + height) for x, y, width, height, _ in stats[1:].tolist()]
    return [BoxMask(window, parts[window.slices] == number) for number, window in enumerate(windows, 1)]


def _deal_out(patch: BoxMask, owners: list[_Draft]) -> bool:
    """Give each pixel to the nearest of the objects whose box the patch touches. False if there is none."""
    near = [owner for owner in owners if _touches(patch, owner.before.window)]
    standing = [owner for owner in near if owner.record.state != "rejected"]
    if standing:  # a little paint beside a rejected object is meant for its neighbour
        area = patch.foreground.sum()
        near = [each for each in near if each.record.state != "rejected" or area >= _REDRAWN * each.before.window.area]
    if len(near) > 1:
        nearest = np.argmin([_distances(owner.before, patch.window) for owner in near], axis=0)
        for number, owner in enumerate(near):
            owner.gains.append(BoxMask(patch.window, patch.foreground & (nearest == number)))
    elif near:
        near[0].gains.append(patch)
    return bool(near)


def _touches(patch: BoxMask, window: Window) -> bool:
    rim = Window(window.x0 - 1, window.y0 - 1, window.x1 + 1, window.y1 + 1)
    return rim.meets(patch.window) and bool(patch.over(rim.overlap(patch.window)).any())


def _distances(mask: BoxMask, window: Window) -> np.ndarray:
    """From each pixel of `window` to the mask, or to its box if it is empty."""
    both = mask.window.joined(window)
    target = mask if mask.foreground.any() else BoxMask(mask.window, ~mask.foreground)
    return cv2.distanceTransform((~target.over(both)).view(np.uint8), cv2.DIST_L2, 3)[window.within(both).slices]


def _log_new_mask(
    editor: Editor, draft: _Draft, shown: ClassImage, painted: ClassImage, changed: Mask, ignore_index: int
) -> None:
    before, window = draft.before, draft.before.window
    for gain in draft.gains:
        window = window.joined(gain.extent)
    new, touched, old = painted[window.slices], changed[window.slices], before.over(window)
    foreground = old & ~(touched & (new != draft.label))
    for gain in (gain for gain in draft.gains if gain.extent):
        foreground |= gain.over(window)
    was_unsure = BoxMask(before.window, before.claimed).over(window) & ~old
    unsure = ~foreground & np.where(touched, (new == ignore_index) & (old | was_unsure), was_unsure)
    if (foreground == old).all() and (unsure == was_unsure).all():
        return
    was_seen = (old & (shown[window.slices] == draft.label)).any()
    is_seen = (foreground & (new == draft.label)).any()
    if not foreground.any() or (was_seen and not is_seen):
        (editor.reject if unsure.any() else editor.delete)(draft.record)
    elif unsure.any():
        guess = foreground | (BoxMask(before.window, before.whole).over(window) & ~touched)
        editor.replace(draft.record, BoxMask(window, foreground, unsure, guess=guess))
    else:
        editor.replace(draft.record, BoxMask(window, foreground))
