"""Parses the HTML report strictly, and prints its texts and elements as JSON."""

import json
import re
import sys
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

KNOWN_TAGS = (
    "html meta title style h1 h2 p div span section table tr th td svg g path rect circle text"
)


class ReportParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open_tags: list[tuple[str, str]] = []  # each with its innermost enclosing id
        self.texts: dict[str, list[str]] = defaultdict(list)
        self.shapes: dict[str, list[dict[str, str | None]]] = defaultdict(list)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        assert tag in KNOWN_TAGS.split(), tag
        for name, value in attrs:
            assert name not in ("src", "href") and not name.startswith("on"), name
            assert not re.search(r"\b(nan|inf)", value or ""), value
        enclosing_id = dict(attrs).get("id") or (
            self.open_tags[-1][1] if self.open_tags else "document"
        )
        self.shapes[f"{enclosing_id} {tag}"].append(dict(attrs))
        if tag != "meta":
            self.open_tags.append((tag, enclosing_id))

    def handle_endtag(self, tag: str) -> None:
        assert self.open_tags.pop()[0] == tag, tag

    def handle_data(self, data: str) -> None:
        if data.strip():
            self.texts[f"{self.open_tags[-1][1]} {self.open_tags[-1][0]}"].append(data)


parser = ReportParser()
parser.feed(Path(sys.argv[1]).read_text(encoding="utf-8"))
assert not parser.open_tags, parser.open_tags
json.dump({"texts": parser.texts, "shapes": parser.shapes}, sys.stdout)
