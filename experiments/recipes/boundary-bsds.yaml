# The boundary network that ships with boxseg:
#   boxseg train BSDS500 --split trainval --config boundary-bsds --out run
task: boundary
labels: ground-truth
model:
  encoder: mobilenetv3_large_100.ra_in1k
data:
  batch_size: 8
  crop_size: 192
  holdout: 0
optimiser:
  lr: 4e-3
  encoder_lr: 2e-4
trainer:
  max_steps: 3000
