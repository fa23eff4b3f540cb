"""Which columns of a file hold the time, the positions, the efforts and the commands."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch

from robodyn_control.errors import LogError
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.names import Column, as_command, is_command, key, parse, parse_all
from robodyn_control.learning.logs.source import Source, listing


def find_signal(source: Source, signal: str, layout: Layout) -> list[Column]:
    """The columns for ``position``, ``effort`` or ``command``, one for each joint, or none."""
    pattern, selectors = getattr(layout, f"{signal}_file", ""), getattr(layout, signal)
    parsed = parse_all(source.columns)
    name = source.path.name.lower()
    if pattern and not fnmatch(name, pattern.lower()):
        return []
    if signal == "command" and not selectors and holds_commands(source, layout):
        return find_signal(source, "position", replace(layout, position_file="*"))
    if selectors:
        chosen = [name for selector in selectors for name in select(source, selector)]
        if chosen and (missing := [s for s in selectors if not select(source, s)]):
            raise LogError(
                f"{source.path} has no column {listing(missing)}; it has {listing(source.columns)}"
            )
        if len(set(chosen)) < len(chosen):
            raise LogError(f"{source.path}: {signal} names a column more than once")
        columns = [parsed[name] for name in chosen]
        return [as_command(column) or column for column in columns] if signal == "command" else columns
    columns = [parsed[name] for name in source.columns]
    if signal == "command":
        return _one_variant(source, [command for c in columns if (command := as_command(c))], signal)
    kinds = [signal, "current"] if signal == "effort" else [signal]
    if all(column.signal in ("", "time") for column in columns):
        # Columns named only by their joints: the file's name says what they hold.
        said = parse(source.path.stem).signal
        if pattern or said in kinds:
            others = select(source, layout.time) if layout.time else []
            kind = said if said in kinds else signal
            return [replace(c, signal=kind) for c in columns if not c.signal and c.name not in others]
    for kind in kinds:
        if found := [column for column in columns if column.signal == kind and column.role != "planned"]:
            return _one_variant(source, found, signal)
    return []


def holds_commands(source: Source, layout: Layout) -> bool:
    """Whether the file's name says that its positions are commands, and none of its columns is named so."""
    if layout.command_file:
        return fnmatch(source.path.name.lower(), layout.command_file.lower())
    columns = parse_all(source.columns).values()
    return is_command(source.path.stem) and not layout.command and not any(map(as_command, columns))


def select(source: Source, selector: str) -> list[str]:
    """The columns that the name of a column, a matrix or a feature, a pattern, or numbers from 1 pick."""
    if selector in source.columns:
        return [selector]
    if found := re.fullmatch(r"(\d{1,6})(?: *[-:] *(\d{1,6}))?", selector):
        first, last = int(found[1]), int(found[2] or found[1])
        if not 1 <= first <= last <= len(source.columns):
            raise LogError(f"{source.path} has the columns 1 to {len(source.columns)}, not {selector}")
        return source.columns[first - 1 : last]
    pattern = re.escape(selector).replace(r"\*", ".*").replace(r"\?", ".")
    if selector.count("*") > 3:
        raise LogError(f"the pattern {listing([selector])} has more than three *")
    whole = re.compile(rf"{pattern}(?:\[\d+\]|/[^/]+/(?:position|command|effort))?(?: \[\w+\])?", re.I)
    return [name for name in source.columns if whole.fullmatch(name[:300])]


def distinct(columns: Sequence[Column]) -> bool:
    """Whether each is of another joint."""
    return len({key(column.joint) for column in columns}) == len(columns)


def _one_variant(source: Source, columns: Sequence[Column], signal: str) -> list[Column]:
    """Where a joint has several such columns, the plain ones; or else the user must choose."""
    variants = defaultdict(list)
    for column in columns:
        variants[column.variant.lower()].append(column)
    if distinct(columns):
        return list(columns)
    preferred = [name for name in variants if name.strip("/") in ("", "joint_states")]
    if not preferred and signal == "position":
        preferred = [name for name, group in variants.items() if group[0].role == "measured"]
    if len(preferred) == 1 and distinct(variants[preferred[0]]):
        return variants[preferred[0]]
    joints = [key(column.joint) for column in columns]
    rivals = [c for c in columns if key(c.joint) == max(joints, key=joints.count)]
    if source.stamps:
        topics = " or --topic ".join(sorted({column.variant for column in rivals})[:5])
        raise LogError(
            f"{source.path} has the {signal} of {rivals[0].joint} on several topics: give --topic {topics}"
        )
    patterns = [
        "*".join(column.name.rsplit(column.joint, 1)) if column.joint else column.name for column in rivals
    ]
    raise LogError(
        f"{source.path} has more than one {signal} for a joint ({listing([c.name for c in rivals])}):"
        f" choose with {' or '.join(f'--{signal} {listing([p])!r}' for p in dict.fromkeys(patterns[:5]))}"
    )


def find_time(source: Source, layout: Layout, beside: Column) -> list[Column]:
    """The time columns to try, the best first: a header's stamp comes before the time of arrival."""
    if layout.time:
        names = select(source, layout.time)
        if len(names) != 1:
            raise LogError(f"{source.path} has no one column {layout.time}; it has {listing(source.columns)}")
        return [parse(names[0])]
    times = [column for column in map(parse, source.columns) if column.signal == "time"]
    headers = [column for column in times if re.search(r"header.stamp$", column.name, re.I)]
    own = [column for column in headers if column.name.lower().startswith(beside.variant.lower())]
    others = [column for column in times if column not in headers]
    plain = [column for column in others if key(column.name).split()[0] in ("t", "time", "timestamp")]
    exact = [column for column in plain if key(column.name) == "time"]
    best = exact or plain or others
    if len(best) > 1 and not own:
        rivals = listing([column.name for column in best])
        raise LogError(f"{source.path} has more than one time column ({rivals}): choose with --time")
    return own[:1] + best[:1]
