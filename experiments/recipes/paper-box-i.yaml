# Tables 1 and 2, Box^i: 62.7 mIoU after 10 rounds.
base: paper-box
labels: box-i
