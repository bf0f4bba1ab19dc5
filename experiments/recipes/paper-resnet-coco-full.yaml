# Table 3, VOC12 + COCO, fully supervised: pre-training. Fine-tuning with paper-resnet-full then gives 77.7 mIoU.
base: paper-resnet-coco-mg+
labels: ground-truth
