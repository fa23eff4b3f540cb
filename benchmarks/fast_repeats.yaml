# 50 mm in 0.2 s, there and back: more than arm6's drives can follow exactly.
start: [0, 0.2, 0.3, 0, 0.9, 0]
frame: start
repeat: 200
steps:
  - line: [0, 0.05, 0]
    time: 0.2
  - wait: 0.6
  - line: [0, 0, 0]
    time: 0.2
  - wait: 0.6
