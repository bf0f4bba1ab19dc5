# Table 2, VOC12 + COCO: pre-training from COCO's boxes. Fine-tuning with paper-mg+ then gives 68.9 mIoU,
# and with paper-full (the semi-supervised row) 71.6.
#   boxseg train instances_train2014.json instances_val2014.json --config paper-coco-mg+ --out coco
#   boxseg train VOC2012 SBD --config paper-mg+ --init coco --out run
base: paper-mg+
data:
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
    motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
  min_box_area: 200
  holdout: 0.01
optimiser:
  drop_every: 20000
trainer:
  max_steps: 60000
