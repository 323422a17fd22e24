"""The JSON Schema of each payload. `python -m offnorm.uplink.schemas docs/schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from offnorm.alarms.events import Event
from offnorm.uplink.orders import RemoteOrder
from offnorm.uplink.payloads import Answer, Heartbeat, PublishedState

PAYLOADS = {
    "event": Event,
    "state": PublishedState,
    "status": Heartbeat,
    "order": RemoteOrder,
    "result": Answer,
}
_TIMES = ("time", "since", "as_of", "raised", "cleared", "acknowledged", "until", "started")
# Version 0.1.0 does not send these, and one set of schemas must serve a fleet of both.
_ADDED = (
    "as_of",
    "stopped",
    "description",
    "common_cause",
    "unacknowledged",
    "verdict",
    "shelved_signals",
    "out_of_service",
    "accepts_orders",
    "pending",
    "template",
    "month",
)
_TIME_PATTERN = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$"


def schema(name: str) -> dict[str, Any]:
    _, shapes = msgspec.json.schema_components([PAYLOADS[name]])
    if name != "order":
        for shape in shapes.values():
            _as_sent(shape)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **shapes.pop(PAYLOADS[name].__name__),
        "title": f"offnorm {name}",
        **({"$defs": shapes} if shapes else {}),
    }


def _as_sent(shape: dict[str, Any]) -> None:
    """A gateway writes every field, even one that has its default value."""
    fields = shape["properties"]
    shape["required"] = [name for name in fields if name not in _ADDED]
    for name, field in fields.items():
        field.pop("default", None)
        if name in _TIMES:
            field["pattern"] = _TIME_PATTERN
    if "schema" in fields:
        fields["schema"] = {"const": 1}


if __name__ == "__main__":
    for payload in PAYLOADS:
        text = json.dumps(schema(payload), indent=2)
        Path(sys.argv[1], f"{payload}.json").write_text(text + "\n")
