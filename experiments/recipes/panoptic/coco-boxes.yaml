# Table 2, from boxes: mAP 20.0, matched IoU 32.3, weighted 33.6.
#   boxseg panoptic instances_val2017.json --config coco-boxes --out out
#   boxseg evaluate out instances_val2017.json
base: paper
known: coco
