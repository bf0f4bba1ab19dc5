# Tables 1 and 2, fully supervised, for the length of three rounds: 69.1 mIoU.
base: paper-mg+
labels: ground-truth
optimiser:
  drop_every: 6000
trainer:
  max_steps: 18000
