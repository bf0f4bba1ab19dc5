# Fine-tunes box-sam-fast on your masks. models/weights/README.md says how the same recipe made the weights that ship.
base: box-sam
model:
  architecture: box-sam-fast
  frozen: []
  image_size: 160
data:
  batch_size: 16
  epochs: 8
optimiser:
  lr: 2e-3
  encoder_lr: 5e-4
  weight_decay: 0.05
