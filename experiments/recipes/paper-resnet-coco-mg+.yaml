# Table 3, VOC12 + COCO, M∩G+: pre-training. Fine-tuning with paper-resnet-mg+ then gives 74.2 mIoU.
base: paper-resnet-mg+
data:
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
    motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
  min_box_area: 200
  holdout: 0.01
trainer:
  max_steps: 200000
