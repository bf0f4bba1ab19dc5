# Table 4, DeepMask from true masks: 41.7, 9.7, 47.1.
base: paper-deepmask
labels: ground-truth
