"""Sparkplug B payloads, through protobuf.

The fields in use are declared at import, which spares generated code and its tie to one version
of the library. Protobuf skips the fields that are not declared.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

REBIRTH = "Node Control/Rebirth"


class DataType(IntEnum):
    INT64 = 4
    BOOLEAN = 11
    STRING = 12
    DATETIME = 13


class Value(NamedTuple):
    datatype: DataType
    value: int | bool | str | None


Metrics = Mapping[str, Value]

_HOLDER = {
    DataType.INT64: "long_value",
    DataType.BOOLEAN: "boolean_value",
    DataType.STRING: "string_value",
    DataType.DATETIME: "long_value",
}


def _declare_payload() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    fields = {
        "Metric": [
            ("name", 1, field.TYPE_STRING),
            ("timestamp", 3, field.TYPE_UINT64),
            ("datatype", 4, field.TYPE_UINT32),
            ("is_historical", 5, field.TYPE_BOOL),
            ("is_null", 7, field.TYPE_BOOL),
            ("long_value", 11, field.TYPE_UINT64),
            ("boolean_value", 14, field.TYPE_BOOL),
            ("string_value", 15, field.TYPE_STRING),
        ],
        "Payload": [("timestamp", 1, field.TYPE_UINT64), ("seq", 3, field.TYPE_UINT64)],
    }
    for message_name, members in fields.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in members:
            message.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    file.message_type[1].field.add(
        name="metrics",
        number=2,
        type=field.TYPE_MESSAGE,
        type_name=".Metric",
        label=field.LABEL_REPEATED,
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _declare_payload()


def encode(
    metrics: Metrics,
    now: int,
    seq: int | None,
    changed_at: int | None = None,
    historical: bool = False,
) -> bytes:
    payload = _Payload(timestamp=now, seq=seq)
    for name, (datatype, value) in metrics.items():
        metric = payload.metrics.add(name=name, timestamp=changed_at or now, datatype=int(datatype))
        if historical:
            metric.is_historical = True
        if value is None:
            metric.is_null = True
        else:
            setattr(metric, _HOLDER[datatype], value)
    return bytes(payload.SerializeToString())


def asks_for_rebirth(payload: bytes) -> bool:
    try:
        command = _Payload.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in command.metrics)
