"""Files that only the user who wrote them will read, since reading them runs code."""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

import platformdirs

SEAL_BYTES = 32


def sealed(content: bytes) -> bytes:
    """`content` behind an HMAC that only this user can make."""
    if not key_path().exists():
        _make_key(key_path())
    return _seal(content) + content


def unsealed(stored: bytes) -> bytes | None:
    """What was sealed, or None if someone else did that, or it has changed since."""
    seal, content = stored[:SEAL_BYTES], stored[SEAL_BYTES:]
    return content if key_path().exists() and hmac.compare_digest(seal, _seal(content)) else None


def key_path() -> Path:
    return platformdirs.user_state_path("netsim") / "seal.key"


def _seal(content: bytes) -> bytes:
    return hmac.digest(key_path().read_bytes(), content, "sha256")


def _make_key(path: Path) -> None:
    """It appears whole, for its owner's eyes, and the first of several runs to make one wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as scratch:
        scratch.write(secrets.token_bytes(SEAL_BYTES))
        scratch.flush()
        with contextlib.suppress(FileExistsError):
            os.link(scratch.name, path)
