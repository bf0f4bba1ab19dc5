task: boundary
labels: grabcut
plain: false
boundaries: null
true_masks: null
rounds: 1
warm_start: true
model:
  architecture: deeplabv3+
  encoder: mobilenetv3_large_100.ra_in1k
  pretrained: true
  width: 256
  rates:
  - 6
  - 12
  - 18
  scales:
  - 1.0
  dropout: 0.1
  frozen: []
  image_size: 512
  square: false
data:
  batch_size: 8
  crop_size: 64
  scale:
  - 0.7
  - 1.3
  colour_jitter: 0.2
  flip: true
  box_jitter: 0.05
  views: null
  balance: 0.0
  epochs: 20.0
  min_steps: 1
  validations: 4
  holdout: 0.0
  classes: null
  min_box_area: 0.0
  workers: null
optimiser:
  name: sgd
  lr: 0.004
  encoder_lr: 0.0
  weight_decay: 0.01
  warmup: 0.05
  drop_every: null
clean_up:
  outside_boxes: true
  min_area: 0.5
  crf: true
  box_classes: false
  first_labels: 0.0
  occlusion: false
  second_opinion: 0.0
crf:
  bilateral_weight: 4.0
  bilateral_xy: 121.0
  bilateral_rgb: 5.0
  gaussian_weight: 3.0
  gaussian_xy: 3.0
  iterations: 10
  backend: boxseg
predict:
  crf: false
  flip: false
  scales:
  - 1.0
  tile: 1024
wandb:
  project: null
  overlays: 0
  artifact: false
trainer:
  max_steps: 2
