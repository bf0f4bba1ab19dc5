# Table 2, VOC12 + COCO, Box^i: pre-training. Fine-tuning with paper-box-i then gives 65.3 mIoU.
base: paper-coco-mg+
labels: box-i
