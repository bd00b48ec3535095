"""One table as text, and JSON as the other formats write it."""

import io
import json
from typing import Any

from matching.exports.assignments_csv import spreadsheet_csv
from matching.exports.source import Source


def as_csv(source: Source) -> bytes:
    return spreadsheet_csv([source.chosen])


def as_json_lines(source: Source) -> bytes:
    content = io.BytesIO()
    source.chosen.write_ndjson(content)
    return content.getvalue()


def as_json(value: Any) -> bytes:
    """With `<` escaped, so that a template may put it inside a script element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).replace("<", r"\u003c").encode()
