"""What the nodes share. ``handover``, ``joints``, ``settings`` and ``timing`` need no ROS."""
