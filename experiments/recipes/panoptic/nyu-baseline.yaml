# Table 1, the baseline with boxes at its best threshold: 47.4 known, 45.2 unknown.
# The paper's thresholds, 0.3 and 0.4, are on another boundary detector's scale.
base: nyu-boxes
method: threshold
