# Table 4, DeepLab_BOX from true masks: 47.5, 20.2, 51.1.
base: paper-deeplab-box
labels: ground-truth
