# Table 4, DeepMask from boxes: 39.4, 8.1, 45.8.
base: paper-deeplab-box
model:
  architecture: deepmask
  width: 512
  dropout: 0
  image_size: 224
optimiser:
  lr: 0.001
