# Pham et al. as printed: eqs. 6 to 9 with the paper's constants, bare boxes, and algorithm 1's cooling.
# The paper gives no starting temperature. The recipes for its two tables build on this one.
masks_from: none
energy:
  outer: 2.7778  # σ_ex = 0.6
  inner: 6.25  # σ_in = 0.4
  box: 1
  spread: 1
  alpha: 0.8
  mask: 1
  region: 100
  size: 1
  compactness: 1
  unknown: 0
  cut: 0
  coherence: 0
  claim: 0
  least_score: 0
search:
  steps: 3000
  chains: 1
  temperature: 1000
  cooling: 0.99
  start: 0.5
