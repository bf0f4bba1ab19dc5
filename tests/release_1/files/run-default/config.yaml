task: semantic
labels: grabcut+
plain: false
boundaries: null
true_masks: null
rounds: 1
warm_start: true
model:
  architecture: dinov2
  encoder: dinov2
  pretrained: true
  width: 8
  rates:
  - 1
  - 3
  - 6
  scales:
  - 1.0
  dropout: 0.5
  frozen: []
  image_size: 56
  square: true
data:
  batch_size: 8
  crop_size: null
  scale:
  - 0.7
  - 1.3
  colour_jitter: 0.0
  flip: true
  box_jitter: 0.05
  views: null
  balance: 0.25
  epochs: 12.0
  min_steps: 300
  validations: 2
  holdout: 0.1
  classes: null
  min_box_area: 0.0
  workers: null
optimiser:
  name: adamw
  lr: 0.02
  encoder_lr: 0.0
  weight_decay: 0.05
  warmup: 0.05
  drop_every: null
clean_up:
  outside_boxes: true
  min_area: 0.15
  crf: true
  box_classes: true
  first_labels: 2.0
  occlusion: false
  second_opinion: 0.2
crf:
  bilateral_weight: 4.0
  bilateral_xy: 121.0
  bilateral_rgb: 5.0
  gaussian_weight: 3.0
  gaussian_xy: 3.0
  iterations: 10
  backend: boxseg
predict:
  crf: true
  flip: false
  scales:
  - 1.0
  tile: 1024
wandb:
  project: null
  overlays: 0
  artifact: false
trainer:
  max_steps: 100
