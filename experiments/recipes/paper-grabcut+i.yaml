# Table 1, GrabCut+^i: 64.3 mIoU.
base: paper-mg+
labels: grabcut+i
