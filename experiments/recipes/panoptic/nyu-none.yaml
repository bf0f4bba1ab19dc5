# Table 1, no supervision. F1 at 0.5: 45.6 known, 55.7 unknown.
#   boxseg panoptic nyu_depth_v2_labeled.mat --split test --config nyu-none --out out
#   boxseg evaluate out nyu_depth_v2_labeled.mat --split test
base: paper
known: coco
detections: none
