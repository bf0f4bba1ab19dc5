# Table 1, MCG: 62.6 mIoU.
base: paper-mg+
labels: mcg
