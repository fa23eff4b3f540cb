"""What the nodes share. ``handover``, ``settings`` and ``timing`` need no ROS."""
