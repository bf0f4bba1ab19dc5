# Table 2, semi-supervised M∩G+: 65.8 mIoU. VOC's 1,464 images train on their masks, and SBD's on boxes.
#   boxseg train VOC2012 SBD --config paper-semi --out run
base: paper-mg+
true_masks: 1.0
