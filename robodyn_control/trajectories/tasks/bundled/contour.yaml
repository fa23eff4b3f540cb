# The outline of a level plate with one round end, and a hole in it. It scales itself to the arm.
frame: arm
repeat: 4
steps:
  - line: [0.0, 0.08, 0.0]
  - circle: [-0.06, 0.08, 0.0]
    turns: 0.5
  - line: [-0.12, -0.08, 0.0]
  - line: [0.0, -0.08, 0.0]
  - line: [0.0, 0.0, 0.0]
  - circle: [-0.05, 0.0, 0.0]
  - wait: 0.4
