# A DeepLab head on frozen DINOv2. A small head and heavy dropout keep it from learning the labels' noise.
rounds: 2
model:
  architecture: dinov2
  encoder: facebook/dinov2-small
  width: 32
  rates: [1, 3, 6]
  dropout: 0.5
  image_size: 448
  square: true
data:
  batch_size: 8
  crop_size: null
  colour_jitter: 0
  balance: 0.25
  epochs: 12
  min_steps: 300
  validations: 2
optimiser:
  lr: 4e-3
  encoder_lr: 0
  weight_decay: 0.05
clean_up:
  box_classes: true
  first_labels: 2
  min_area: 0.15
  second_opinion: 0.2
predict:
  edges: true
