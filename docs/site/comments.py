"""Doxygen's input filter. It marks a header's ordinary comments as documentation, whose text is taken as it stands.

The first comment is the file's. Any other belongs to the declaration that it ends the line of, or that comes directly
after it. One with a blank line after it belongs to nothing.
"""

import re
import sys
from pathlib import Path

COMMENT = re.compile(
    r"""
    "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'          # a literal, which may hold //
    | ^[ ]*(?P<block>//.*(?:\n[ ]*//.*)* | /\*(?:[^*]|\*(?!/))*\*/$)
    | (?P<trailing>//.* | /\*(?:[^*\n]|\*(?!/))*\*/$)
    """,
    re.MULTILINE | re.VERBOSE,
)
MARKS = re.compile(r"^ *(//|/\*|\*(?!/)) ?| ?\*/$", re.MULTILINE)
NOT_FOR_READERS = re.compile(r"NOLINT.*|^namespace\b.*", re.MULTILINE)


def marked(match: re.Match[str]) -> str:
    comment = match["block"] or match["trailing"]
    if not comment:
        return match[0]
    text = NOT_FOR_READERS.sub("", MARKS.sub("", comment)).replace("*/", "* /").replace("/*", "/ *")
    is_first = match.start() == 0
    stands_alone = match["block"] and match.string.startswith("\n\n", match.end())
    if not text.strip() or (stands_alone and not is_first):
        return "\n" * comment.count("\n")
    opening = "/** @file " if is_first else "/** " if match["block"] else "/**< "
    return f"{opening}@verbatim {text} @endverbatim */".replace("@file ", "@file\\ilinebr ")


if __name__ == "__main__":
    sys.stdout.write(COMMENT.sub(marked, Path(sys.argv[1]).read_text(encoding="utf-8")))
