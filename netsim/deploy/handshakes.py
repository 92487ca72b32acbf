"""Word of refused TLS handshakes. gRPC tells Python nothing of them, and only logs them."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CHATTER = re.compile(rb"[IWE]\d{4} \d\d:\d\d:|WARNING: All log messages before absl")
TRACE = re.compile(rb"=== Source Location Trace|\S*src/core/\S+:\d+$|\s*$")  # may follow chatter
REASONS = {
    b"certificate has expired": "its certificate has expired",
    b"certificate is not yet valid": "its certificate is not valid yet; check this machine's clock",
    b"CERTIFICATE_VERIFY_FAILED": "its certificate is not that of the neighbour it should be",
    b"PEER_DID_NOT_RETURN_A_CERTIFICATE": "it showed no certificate",
    b"WRONG_VERSION_NUMBER": "it does not speak TLS",
    b"_REQUEST": "it does not speak TLS",
    b"": "its TLS handshake failed",
}


@contextmanager
def refused_handshakes(tell: Callable[[str], None]) -> Iterator[None]:
    """Filter gRPC's log out of standard error, and `tell` of each refusal, from another thread.

    Enter it before gRPC is first used, since that is when it reads its log level.
    """
    os.environ["GRPC_VERBOSITY"] = "INFO"
    sys.stderr.flush()
    terminal, (reading, writing) = os.dup(2), os.pipe()
    os.dup2(writing, 2)
    os.close(writing)

    def sift() -> None:
        with open(reading, "rb") as lines:
            is_grpcs = False
            for line in lines:
                is_grpcs = bool(CHATTER.match(line) or (is_grpcs and TRACE.match(line)))
                if not is_grpcs:
                    os.write(terminal, line)
                elif b"Handshake failed with" in line:
                    reason = next(text for sign, text in REASONS.items() if sign in line)
                    tell(f"refused a connection: {reason}")

    sifter = threading.Thread(target=sift, daemon=True)
    sifter.start()
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(terminal, 2)
        sifter.join(1)
        os.close(terminal)
