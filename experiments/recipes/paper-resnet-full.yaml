# Table 3, DeepLabv2-ResNet101, fully supervised: 74.5 mIoU.
base: paper-resnet-mg+
labels: ground-truth
