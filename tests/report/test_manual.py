import json
import re
from pathlib import Path

import netsim

MANUAL = Path(__file__).parents[2] / "docs" / "results.md"


def test_every_stored_key_is_documented(hostile):
    stored = json.loads((hostile.folder / "result.json").read_bytes())
    parts = ["messages", "bytes", "topology", "raw_data", "engine", "sites", "links", "drops"]
    keys = {*netsim.Result.model_fields, *stored["faults"][0]}.union(*map(stored.get, parts))
    assert keys - set(re.findall(r"`(\w+)`", MANUAL.read_text(encoding="utf-8"))) == set()
