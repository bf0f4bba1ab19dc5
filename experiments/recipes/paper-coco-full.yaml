# Table 2, VOC12 + COCO, fully supervised: pre-training. Fine-tuning with paper-full then gives 72.3 mIoU.
base: paper-coco-mg+
labels: ground-truth
