"""Why a log disagrees with the robot's description, or with physics."""
