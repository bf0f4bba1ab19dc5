# The light DeepLab_BOX: a small head on frozen DINOv2 and the shipped boundary network. It trains on two cores.
task: instance
model:
  architecture: box-net
  encoder: facebook/dinov2-small
  width: 48
  rates: [1, 2, 4]
  dropout: 0.5
  image_size: 224
data:
  batch_size: 8
  box_jitter: 0.04
  views: 4
  colour_jitter: 0
  epochs: 16
  min_steps: 300
  validations: 1
optimiser:
  lr: 3e-3
  encoder_lr: 0
  weight_decay: 0.05
clean_up:
  occlusion: true
  min_area: 0.05
