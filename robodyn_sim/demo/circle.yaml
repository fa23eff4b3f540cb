# An upright circle of 100 mm radius on arm6, in which the sag shows in full.
start: [0, 0.7, -0.25, 0, 0.35, 0]
frame: start
keep_orientation: false
steps:
  - {circle: [-0.1, 0, 0], normal: [0, 1, 0], time: 2.5}
