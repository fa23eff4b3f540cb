"""HTML from plain text. Whatever is not ``Markup`` is escaped."""

import html
from collections.abc import Iterable, Sequence


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, /, *children: object, **attributes: str) -> Markup:
    """An element. Write ``class_`` for the attribute ``class``."""
    given = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    if name in ("img", "meta"):
        return Markup(f"<{name}{given}>")
    return Markup(f"<{name}{given}>{joined(children)}</{name}>")


def joined(parts: Iterable[object], separator: str = "") -> Markup:
    return Markup(
        separator.join(part if isinstance(part, Markup) else html.escape(str(part)) for part in parts)
    )


def table(header: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "") -> Markup:
    lines = [tag("tr", *(tag("th", cell) for cell in header))]
    lines += [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", joined(lines, "\n")), class_=f"table {kind}".strip())
