# Table 2, Mask R-CNN with one instance for each pixel: mAP 30.5, matched IoU 37.3, weighted 38.7.
base: coco-boxes
detector: maskrcnn
method: paste
