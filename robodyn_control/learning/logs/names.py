"""What a column's name says: which signal, of which joint, in which unit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from robodyn_control.learning.logs.source import MAX_COLUMNS


def _words(**groups: str) -> dict[str, str]:
    return {word: meaning for meaning, words in groups.items() for word in words.split()}


_SIGNALS = _words(
    position="position positions pos q qpos angle angles theta",
    effort="effort efforts torque torques tau trq force forces",
    current="current currents curr",
    velocity="velocity velocities vel speed qd qvel dq dot acceleration accelerations acc qdd ddq ddot",
)
_QUALIFIERS = _words(
    measured="actual act measured meas feedback fb",
    planned="target desired des reference ref setpoint goal error err ext external true deviation tcp",
    other="command commanded cmd con fric friction filt filtered raw est estimated ff sensor",
)
_UNITS = _words(
    s="s sec secs second seconds",
    ms="ms msec millis millisecond milliseconds",
    us="us usec µs μs micros microseconds",
    ns="ns nsec nanos nanoseconds",
    rad="rad rads radian radians",
    deg="deg degs degree degrees °",
    rev="rev revs turns",
    percent="percent",
    m="m",
    mm="mm",
    Nm="nm n.m n·m n*m n-m",
    N="n",
    A="a amp amps",
    mA="ma",
)
_PLAIN_UNITS = ("s", "ms", "us", "ns", "rad", "deg", "rev", "mm", "Nm")
"""Those that are also known without brackets, as in ``time_ms``."""
_TIME = re.compile(
    r"(?:.*[/._ %#])?(?:t|tout|time|times|time_?stamps?|stamps?|date_?time|seconds|elapsed)", re.I
)
_TOKEN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_COMMAND_WORDS = _words(
    command="command commands commanded cmd target desired des reference ref setpoint goal"
)
_LIBFRANKA = re.compile(r"(.*[/. ])?(q|tau_J)(_d)?[_./ \[]*(\d)\]?", re.I)
_CHAIN = ("torso", "base|waist", "shoulder.?pan", "shoulder|upper.?arm", "elbow", "forearm", "wrist")


@dataclass(frozen=True)
class Column:
    name: str
    signal: str
    """time, position, effort, current or velocity; empty if the name does not say."""
    joint: str = ""
    """As spelt in the name. Only a number, or empty, where the joints have no names."""
    variant: str = ""
    """What tells it from another column for the same signal and joint: a topic, or a word like ``meas``."""
    role: str = ""
    """measured, planned or other, where the name says so."""
    unit: str = ""


@lru_cache(MAX_COLUMNS)
def key(name: str) -> str:
    """A name without its letter case and punctuation, for matching."""
    return " ".join(str(int(w)) if w.isdecimal() else w for w in re.findall(r"\d+|[^\W\d_]+", name.lower()))


def unit_of(text: str) -> str:
    """The usual spelling of a unit, or empty if ``text`` is none."""
    return _UNITS.get(text.strip("[]() ").lower().replace(" ", ""), "")


@lru_cache(MAX_COLUMNS)
def parse(name: str) -> Column:
    text, unit = _without_unit(name[:300].strip().lstrip("-#% "))
    if _TIME.fullmatch(text):
        return Column(name, "time", unit=unit)
    *path, last = text.split("/")
    # <joint>/position and <joint>.position take any joint name at all.
    if not path and "." in last:
        *path, last = last.rsplit(".", 1)
    if path and last.strip().lower() in _SIGNALS:
        variant = "/".join(path[:-1])
        return Column(name, _SIGNALS[last.strip().lower()], path[-1].strip(), variant, _role(variant), unit)
    variant, _, text = text.rpartition("/")
    tokens = list(_TOKEN.finditer(text))
    signals = [token for token in tokens if token[0].lower() in _SIGNALS]
    if not signals:
        return Column(name, "", text, variant, unit=unit)
    meanings = [_SIGNALS[token[0].lower()] for token in signals]
    signal = "velocity" if "velocity" in meanings else meanings[-1]
    qualifiers = [token for token in tokens if token[0].lower() in _QUALIFIERS]
    for token in sorted([signals[-1], *qualifiers], key=lambda token: -token.start()):
        text = text[: token.start()].rstrip("_.- ") + "_" + text[token.end() :].lstrip("_.- ")
    joint = re.sub(r"[\[\](){}]", "", text).strip("_.- ")
    variant = " ".join([variant, *(token[0].lower() for token in qualifiers)]).strip()
    return Column(name, signal, joint, variant, _role(variant), unit)


def parse_all(names: Sequence[str]) -> dict[str, Column]:
    """Each name's meaning, given the others.

    Beside ``q0``, ``tau_J0`` is libfranka's measured torque, and not the torque of a joint named J0. Its
    other fields, such as ``theta`` and ``tau_ext``, then mean nothing here.
    """
    columns = {name: parse(name) for name in names}
    found = {name: _LIBFRANKA.fullmatch(_without_unit(name[:300].strip())[0]) for name in names}
    if {match[2].lower() for match in found.values() if match} != {"q", "tau_j"}:
        return columns
    for name, match in found.items():
        if match:
            variant = f"{(match[1] or '').strip('/. ')} {'desired' * bool(match[3])}".strip()
            signal = "position" if match[2].lower() == "q" else "effort"
            columns[name] = Column(name, signal, match[4], variant, _role(variant), columns[name].unit)
        elif columns[name].signal != "time":
            columns[name] = Column(name, "", name)
    return columns


def as_command(column: Column) -> Column | None:
    """The column as a commanded position, if its name says that it is one."""
    words = set(key(column.variant).split())
    if column.signal == "position" and words & _COMMAND_WORDS.keys() and not words & {"error", "err", "tcp"}:
        return column
    if column.signal:
        return None
    # As in elbow/command or cmd_2, where no word says position.
    for token in reversed(list(_TOKEN.finditer(column.name))):
        if token[0].lower() in _COMMAND_WORDS:
            renamed = parse(f"{column.name[: token.start()]}position{column.name[token.end() :]}")
            return replace(renamed, name=column.name) if renamed.signal == "position" else None
    return None


def is_command(name: str) -> bool:
    """Whether the name of a file or a topic says that it holds commands."""
    return bool({*key(name).split()} & {*_COMMAND_WORDS, "control", "action", "actions"})


def _without_unit(text: str) -> tuple[str, str]:
    if (found := re.search(r"[(\[]([^()\[\]]*)[)\]]$", text)) and unit_of(found[1]):
        return text[: found.start()].strip(" _"), unit_of(found[1])
    if (found := re.search(r"[_ /]([^\W\d_]+)(\[\d+\])?$", text)) and unit_of(found[1]) in _PLAIN_UNITS:
        return text[: found.start()] + (found[2] or ""), unit_of(found[1])
    return text, ""


def _role(variant: str) -> str:
    roles = {_QUALIFIERS.get(word, "") for word in key(variant).split()}
    return next((role for role in ("planned", "other", "measured") if role in roles), "")


def are_names(joints: Iterable[str]) -> bool:
    """False for bare numbers, which say only the order of the joints."""
    return not all(re.fullmatch(r"(?:(?:field|data|log|out)[._ ]*)?\d*", joint, re.I) for joint in joints)


def is_accessory(joint: str) -> bool:
    """A joint that is no part of the arm, and so can be left out unasked when it has no effort."""
    return bool(re.search("finger|grip|jaw|hand|knuckle|thumb|wheel|caster|head", joint, re.I))


def natural(name: str) -> list[str]:
    """A sort key under which joint10 follows joint9."""
    return [word.zfill(12) if word.isdecimal() else word for word in key(name).split()]


def chain_order(joints: Sequence[str]) -> list[str]:
    """From base to tip where the names tell it, by their numbers or as parts of an arm; else as given."""
    if 0 < len(arm := [joint for joint in joints if not is_accessory(joint)]) < len(joints):
        return chain_order(arm) + [joint for joint in joints if joint not in arm]
    stems = {re.sub(r"\d+", "", key(joint)) for joint in joints}
    if len(stems) == 1:
        return sorted(joints, key=natural)
    places = []
    for joint in joints:
        part = next((i for i, words in enumerate(_CHAIN) if re.search(words, joint, re.I)), None)
        numbers = [int(number) for number in re.findall(r"\d+", joint)]
        if part is None and not numbers:
            return list(joints)
        places.append((len(_CHAIN) if part is None else part, numbers))
    # Equal places mean two arms, or names such as shoulder_roll and shoulder_pitch.
    if len(set(map(str, places))) < len(places):
        return list(joints)
    return [joint for _, joint in sorted(zip(places, joints, strict=True))]
