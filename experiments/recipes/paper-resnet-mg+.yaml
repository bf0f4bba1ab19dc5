# Table 3, DeepLabv2-ResNet101, M∩G+: 69.4 mIoU.
base: paper-mg+
model:
  architecture: deeplabv2
  encoder: resnet101.tv_in1k
  rates: [6, 12, 18, 24]
  scales: [1, 0.75, 0.5]
data:
  batch_size: 10
  scale: [0.5, 1.5]
optimiser:
  lr: 2.5e-3
  encoder_lr: 2.5e-4
  drop_every: null
crf:
  bilateral_xy: 67
  bilateral_rgb: 3
  gaussian_xy: 1
trainer:
  max_steps: 20000
