# Table 1, the baseline with masks: 10.6 known, 19.5 unknown.
base: nyu-masks
method: paste
