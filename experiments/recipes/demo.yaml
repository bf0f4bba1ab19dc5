# A tiny network trained from scratch, so that the demo downloads nothing. It only learns its own four photos.
model:
  architecture: deeplabv3+
  encoder: resnet10t
  pretrained: false
  width: 32
  rates: [2, 4, 6]
  image_size: 128
  square: true
data:
  batch_size: 4
  crop_size: null
  flip: false
  colour_jitter: 0
  holdout: 0
optimiser:
  lr: 1e-2
  encoder_lr: 1e-3
trainer:
  max_steps: 80
