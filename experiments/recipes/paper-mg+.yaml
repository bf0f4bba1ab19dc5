# Khoreva et al., tables 1 and 2, M∩G+: 65.7 mIoU on VOC12 val. The other paper-* recipes build on this one.
#   boxseg train VOC2012 SBD --config paper-mg+ --out run
labels: mg+
validation_labels: grabcut+  # the paper's recipes rest on no network that has seen an object's mask
plain: true
model:
  architecture: largefov
  encoder: vgg16.tv_in1k
  width: 1024
  rates: [12]
  dropout: 0.5
  image_size: 640
data:
  batch_size: 30
  crop_size: 321
  scale: [1, 1]
  colour_jitter: 0
optimiser:
  name: sgd
  lr: 0.01
  encoder_lr: 0.001
  weight_decay: 5e-4
  warmup: 0
  drop_every: 2000
predict:
  crf: true
trainer:
  max_steps: 6000
