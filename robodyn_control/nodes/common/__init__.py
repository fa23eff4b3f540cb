"""What the nodes share. ``display``, ``joints``, ``processes``, ``settings`` and ``timing`` need no ROS."""
