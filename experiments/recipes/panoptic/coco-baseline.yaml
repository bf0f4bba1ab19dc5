# Table 2, the baseline: mAP 10.1, matched IoU 25.2, weighted 26.6.
base: coco-boxes
method: threshold
