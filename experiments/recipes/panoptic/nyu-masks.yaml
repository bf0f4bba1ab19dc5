# Table 1, masks: 51.1 known, 53.8 unknown.
base: nyu-boxes
detector: maskrcnn
