# Table 1, Box: 61.2 mIoU after 10 rounds.
base: paper-mg+
labels: box
rounds: 10
