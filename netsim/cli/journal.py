"""What a real site prints as it goes: lines with the time, or JSON lines."""

from __future__ import annotations

import json
import threading
import time
from datetime import UTC, datetime

from netsim.report.text import printable

REPEATED = ("refused", "dropped", "still", "sends more", "waiting for", "has checked")
MOST_REPEATED = 100


class Journal:
    """Call it from any thread. A line that may keep coming is printed once, until other news.

    So the log of a site that waits does not grow, and strangers can't flood it.
    """

    def __init__(self, site: str, as_json: bool) -> None:
        self._site, self._as_json = site, as_json
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, news: str, level: str = "info", **fields: object) -> None:
        with self._lock:
            if level != "info" or not any(word in news for word in REPEATED):
                self._said.clear()
            elif news in self._said or len(self._said) >= MOST_REPEATED:
                return
            else:
                self._said.add(news)
            if self._as_json:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                head = {"time": now, "level": level, "site": self._site, "event": news}
                print(json.dumps(head | fields), flush=True)
            else:
                line = f"{level}: " * (level != "info") + printable(news).replace("\n", " ")
                print(f"{time.strftime('%H:%M:%S')} {line}", flush=True)
