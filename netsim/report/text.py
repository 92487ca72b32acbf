"""Users' text, made safe to show."""

from __future__ import annotations


def printable(text: object) -> str:
    """With control characters spelled out, so that a name can't drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
