"""A benchmark's tables: printed, and with ROBODYN_RECORD=1 also written into docs/results.md."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "results.md"


def record(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]], keys: int = 1, write: bool = True
) -> None:
    """Print a Markdown table. To record it, the page needs ``<!-- table: NAME -->`` and ``<!-- end -->``.

    Args:
        name: The table's name in the page.
        header: The columns' titles. Under the page's own titles, the rows that were not measured stay.
        rows: Their cells. A float gets three digits.
        keys: How many of the first columns tell one row from another.
        write: False only prints, for a run whose options differ from the method that the page gives.
    """
    head = [_line(header), "|---" * len(header) + "|"]
    lines = [_line(row) for row in rows]
    print("", f"{name}:", *head, *lines, sep="\n", flush=True)
    if not write or os.environ.get("ROBODYN_RECORD") != "1":
        return
    page = PAGE.read_text(encoding="utf-8")
    block = re.search(rf"<!-- table: {re.escape(name)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not block:
        raise SystemExit(f"{PAGE} has no block '<!-- table: {name} -->'")
    old = block[1].splitlines()
    kept = old[2:] if old[:2] == head else []
    merged = {tuple(line.split(" | ")[:keys]): line for line in kept + lines}
    table = "\n".join([*head, *merged.values(), ""])
    PAGE.write_text(page[: block.start(1)] + table + page[block.end(1) :], encoding="utf-8")


def _line(cells: Sequence[object]) -> str:
    texts = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells)
    return "| " + " | ".join(" ".join(text.split()).replace("|", r"\|") for text in texts) + " |"
