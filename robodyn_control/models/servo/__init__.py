"""A position servo: what it does with a command, and the command that gives a motion."""
