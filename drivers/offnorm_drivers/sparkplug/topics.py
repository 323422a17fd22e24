"""Sparkplug B's topics. Config imports this, so it does not import protobuf."""

from importlib.util import find_spec
from typing import NamedTuple

NAMESPACE = "spBv1.0"
NO_PROTOBUF = "needs the protobuf library; install offnorm with its sparkplug extra"
_OF_NODES = frozenset({"NBIRTH", "NDATA", "NDEATH", "NCMD"})
_OF_DEVICES = frozenset({"DBIRTH", "DDATA", "DDEATH", "DCMD"})


class SparkplugTopic(NamedTuple):
    node: str  # with its group, as in "plant/edge-1"
    device: str | None
    kind: str  # BIRTH, DATA, DEATH or CMD


def has_protobuf() -> bool:
    return bool(find_spec("google") and find_spec("google.protobuf"))


def parse_topic(topic: str) -> SparkplugTopic | None:
    match topic.split("/"):
        case [namespace, group, kind, node] if namespace == NAMESPACE and kind in _OF_NODES:
            return SparkplugTopic(f"{group}/{node}", None, kind[1:])
        case [namespace, group, kind, node, device] if (
            namespace == NAMESPACE and kind in _OF_DEVICES
        ):
            return SparkplugTopic(f"{group}/{node}", device, kind[1:])
    return None


def node_topic(node: str, kind: str) -> str:
    return f"{NAMESPACE}/{node.replace('/', f'/{kind}/')}"


def node_filter(node: str) -> str:
    """With all its devices, since they share one sequence of messages."""
    return f"{node_topic(node, '+')}/#"
