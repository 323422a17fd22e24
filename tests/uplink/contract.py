"""What docs/ promises to consumers."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

DOCS = Path(__file__).parents[2] / "docs"
RELEASED = Path(__file__).parents[1] / "upgrade" / "v0_1_0"


def example(name):
    """The code block of scada.md that is labelled with this name."""
    (block,) = re.findall(rf"```\w+ {name}\n(.*?)```", (DOCS / "scada.md").read_text(), re.DOTALL)
    return block


@cache
def validator(name, home=DOCS):
    schema = json.loads((home / "schemas" / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def check_messages(messages):
    """Holds each against its topic's schemas, today's and 0.1.0's, and returns their names."""
    used = set()
    for message in messages:
        used.add(name := message.topic.rpartition("/")[2])
        for home in (DOCS, RELEASED):
            validator(name, home).validate(json.loads(message.payload))
    return used
