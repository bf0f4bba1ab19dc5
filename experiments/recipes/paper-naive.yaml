# Figure 4, Naive: rounds from filled boxes with no clean-up.
base: paper-box
clean_up:
  outside_boxes: false
  min_area: 0
  crf: false
