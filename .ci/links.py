"""Fails if a relative link in the given Markdown files names a file or a heading that is not there."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ +(.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"(`+).+?\1", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page}: {link} leads nowhere"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in broken_links(Path(name))) or None)
