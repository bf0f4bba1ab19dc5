# Khoreva et al., table 4, DeepLab_BOX from boxes: mAP^r 44.8 and 16.3, ABO 49.1 on VOC12 val. One round, no CRF.
#   boxseg train VOC2012 SBD --config paper-deeplab-box --out run
#   boxseg predict run VOC2012 --split val --detections fast-rcnn.json --out masks
# The table's training-free rows are `boxseg label --detections` with box, ellipse, mcg, grabcut and grabcut+.
base: paper-grabcut+
task: instance
model:
  architecture: deeplabv2-vgg
  rates: [6, 12, 18, 24]
  image_size: 320
predict:
  crf: false
