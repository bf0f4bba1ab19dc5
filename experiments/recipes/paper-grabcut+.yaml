# Table 1, GrabCut+: 63.4 mIoU.
base: paper-mg+
labels: grabcut+
