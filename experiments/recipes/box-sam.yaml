# Fine-tunes box-sam on your masks. models/weights/README.md says how the same recipe made the weights that ship.
task: prompted
labels: ground-truth
model:
  architecture: box-sam
  encoder: shipped
  frozen: [stem, stage1, down1]
  image_size: 256
data:
  batch_size: 8
  crop_size: null
  colour_jitter: 0.3
  box_jitter: 0.06
  made_up: 0.2
  balance: 0.25
  epochs: 4
  min_steps: 100
  holdout: 0
optimiser:
  lr: 1e-3
  encoder_lr: 6e-5
  weight_decay: 0.02
  warmup: 0.03
trainer:
  gradient_clip_val: 1.0
