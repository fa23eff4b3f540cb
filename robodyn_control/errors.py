"""The one exception family. A message is one line, and names the cause."""


class RobodynError(Exception):
    """Something that the user gave cannot be used."""


class ParameterError(RobodynError, ValueError):
    """An unknown parameter or law, or a value of the wrong type, shape or range."""


class RobotError(RobodynError, ValueError):
    """A robot description that is missing, malformed, or lacks what the job needs."""


class TrajectoryError(RobodynError, ValueError):
    """A trajectory that cannot be followed."""


class LogError(RobodynError, ValueError):
    """A log that cannot be read, or that holds nothing to learn."""


class ModelError(RobodynError, ValueError):
    """A model that is corrupt, or made for another robot."""


class StateError(RobodynError, ValueError):
    """Learnt state that is corrupt, or saved for another robot."""


class LawError(RobodynError, ValueError):
    """A class that cannot be registered as a law, or that lacks a property that every law must have."""


def one_line(error: BaseException) -> str:
    """A library's message without its line breaks."""
    return " ".join(str(error).split()) or type(error).__name__
