# Table 1, boxes: 48.6 known, 54.2 unknown. The paper's boxes are Mask R-CNN's; these are DETR's.
base: paper
known: coco
