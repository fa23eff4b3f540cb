"""A page of HTML, in the common style. Users' text stays text."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from robodyn_control.files import atomic_write


def write_document(path: Path, title: str, body: str) -> None:
    """``body`` is HTML, and ``title`` text."""
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    with atomic_write(path) as file:
        file.write(template.substitute(title=escape(title), body=body).encode(errors="replace"))


def table(title: str, entries: Iterable[Mapping[str, Any]]) -> str:
    """With a column for each key of the ``entries``."""
    rows = list(entries)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = ["".join(f"<th>{_text(key)}</th>" for key in columns)]
    lines += ["".join(f"<td>{_text(row.get(key, ''))}</td>" for key in columns) for row in rows]
    return f"<h3>{title}</h3><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:.3g}" if isinstance(value, float) else escape(str(value))
