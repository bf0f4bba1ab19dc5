# A boundary network learnt from a data set's own boxes, with no BSDS500 (Khoreva et al., section 4.3).
# Its teacher is OpenCV's GrabCut, because the other methods use the network that BSDS500 trained.
#   boxseg train DATA --config boundary-boxes --out boundaries
#   boxseg label DATA --boundaries boundaries --out labels
base: boundary-bsds
labels: grabcut
trainer:
  max_steps: 1000
