# DeepLabV3+ on ResNet-18, short enough for a laptop.
model:
  architecture: deeplabv3+
  encoder: resnet18.a1_in1k
  width: 128
  rates: [3, 6, 9]
  frozen: [conv1, bn1, layer1, layer2]
  image_size: 384
data:
  batch_size: 8
  crop_size: 224
  scale: [0.65, 1.2]
  balance: 0.5
  validations: 2
optimiser:
  lr: 2e-3
  encoder_lr: 2e-4
predict:
  flip: true
  crf: true
trainer:
  max_steps: 500
