"""The names of the JSON topics. Config keeps wildcards and slashes out of the names in them."""

ROOT = "offnorm"


def status(gateway: str) -> str:
    return f"{ROOT}/{gateway}/status"


def order(gateway: str) -> str:
    return f"{ROOT}/{gateway}/order"


def result(gateway: str) -> str:
    return f"{ROOT}/{gateway}/result"


def event(gateway: str, machine: str) -> str:
    return f"{ROOT}/{gateway}/{machine}/event"


def state(gateway: str, machine: str) -> str:
    return f"{ROOT}/{gateway}/{machine}/state"


def machine_of_state(gateway: str, topic: str) -> str | None:
    levels = topic.split("/")
    return levels[2] if len(levels) == 4 and topic == state(gateway, levels[2]) else None
