# Fetches a part from the right, and puts it down on the left. It scales itself to the arm.
frame: arm
repeat: 6
steps:
  - line: [0.0, -0.15, 0.0]
  - line: [0.0, -0.15, -0.07]
  - wait: 0.3
  - payload: 8%
  - wait: 0.3
  - line: [0.0, -0.15, 0.0]
  - line: [0.0, 0.15, 0.0]
  - line: [0.0, 0.15, -0.07]
  - wait: 0.3
  - payload: 0
  - wait: 0.3
  - line: [0.0, 0.15, 0.0]
  - line: [0.0, 0.0, 0.0]
