"""What every kind of file offers: named columns of numbers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robodyn_control.arrays import Vector
from robodyn_control.errors import LogError

MAX_SAMPLES = 20_000_000
"""In one log or data set: five and a half hours at 1 kHz."""
MAX_COLUMNS = 5000
MOST_RADIANS = 7.0
"""A position beyond a turn may be in another unit."""


class Source:
    """The ``series`` of one recording. A kind of file that is too large to hold overrides ``read``."""

    def __init__(self, path: Path, series: Mapping[str, Vector], name: str = "", notes: Sequence[str] = ()):
        self.path, self.name, self._series = path, name or path.name, series
        self.columns = list(series)
        self.notes = list(notes)
        """What was assumed or repaired."""
        self.stamps: dict[str, Vector] = {}
        """The seconds of each column's values, where they have clocks of their own."""

    def read(self, columns: Sequence[str]) -> dict[str, Vector]:
        """These columns, with NaN where there is no value."""
        return {column: self._series[column].astype(float, copy=False) for column in columns}


def check_length(path: Path, samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise LogError(
            f"{path} has about {samples / 1e6:.0f} million samples, and the limit is"
            f" {MAX_SAMPLES / 1e6:.0f} million: split it, or keep every tenth (100 Hz is enough)"
        )


def listing(names: Sequence[str], most: int = 12) -> str:
    """Names for a one-line message."""
    shown = ", ".join(" ".join(name.split())[:60] for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
