# Table 4, VOC12 + COCO: pre-training. Fine-tuning with paper-deeplab-box and --init then gives 46.4, 18.5, 51.4;
# with --labels ground-truth in both steps, 49.4, 23.7, 53.1.
base: paper-deeplab-box
data:
  classes: [aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
    motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
  min_box_area: 200
  holdout: 0.01
optimiser:
  drop_every: 20000
trainer:
  max_steps: 60000
