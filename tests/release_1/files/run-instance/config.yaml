task: instance
labels: grabcut+
plain: false
boundaries: null
true_masks: null
rounds: 1
warm_start: true
model:
  architecture: deeplabv3+
  encoder: test_resnet
  pretrained: false
  width: 8
  rates:
  - 2
  - 4
  - 6
  scales:
  - 1.0
  dropout: 0.1
  frozen:
  - layer2
  - layer3
  - layer4
  image_size: 64
  square: true
data:
  batch_size: 4
  crop_size: null
  scale:
  - 0.7
  - 1.3
  colour_jitter: 0.0
  flip: false
  box_jitter: 0.05
  views: null
  balance: 0.0
  epochs: 20.0
  min_steps: 1
  validations: 2
  holdout: 0.1
  classes: null
  min_box_area: 0.0
  workers: null
optimiser:
  name: adamw
  lr: 0.01
  encoder_lr: 0.001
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
  max_steps: 60
