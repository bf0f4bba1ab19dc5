# Table 4, VOC12 + COCO: pre-training. Fine-tuning with paper-deepmask and --init then gives 42.9, 11.5, 48.8;
# with --labels ground-truth in both steps, 44.7, 13.1, 49.7.
base: paper-deepmask
data:
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
    motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
  min_box_area: 200
  holdout: 0.01
optimiser:
  drop_every: 20000
trainer:
  max_steps: 60000
