"""What the launch files do before any node starts: read the arguments, check the driver, derive the gains."""
