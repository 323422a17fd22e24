"""Sparkplug B payloads, through protobuf.

The fields in use are declared at import, which spares generated code and its tie to one version
of the library. Protobuf skips the fields that are not declared.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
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
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, DataType.INT64: 64}  # by datatype
_UNSIGNED_BITS = {5: 8, 6: 16, 7: 32, 8: 64, DataType.DATETIME: 64}
_COMPRESSED = "SPBV1.0_COMPRESSED"
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

# Each field's name, number and type. A * marks one that repeats, and a | one of the values.
_SCHEMA = {
    "Payload": "timestamp 1 uint64, *metrics 2 Metric, seq 3 uint64, uuid 4 string, body 5 bytes",
    "Metric": "name 1 string, alias 2 uint64, timestamp 3 uint64, datatype 4 uint32, "
    "is_historical 5 bool, is_null 7 bool, properties 9 Properties, |int_value 10 uint32, "
    "|long_value 11 uint64, |float_value 12 float, |double_value 13 double, "
    "|boolean_value 14 bool, |string_value 15 string, |template_value 18 Template",
    "Template": "*metrics 2 Metric, is_definition 5 bool",
    "Properties": "*keys 1 string, *values 2 Property",
    "Property": "int_value 3 uint32, long_value 4 uint64",
}


def _declare_payload() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, members in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        if "|" in members:
            message.oneof_decl.add(name="value")
        for name, number, kind in map(str.split, members.split(",")):
            field = message.field.add(name=name.lstrip("*|"), number=int(number))
            field.label = kinds.LABEL_REPEATED if name[0] == "*" else kinds.LABEL_OPTIONAL
            if name[0] == "|":
                field.oneof_index = 0
            if kind in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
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


def rebirth_request(now: int) -> bytes:
    return encode({REBIRTH: Value(DataType.BOOLEAN, True)}, now, seq=None)


def asks_for_rebirth(payload: bytes) -> bool:
    try:
        command = decode(payload, len(payload))
    except ValueError:
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in command.metrics)


def decode(payload: bytes, most_bytes: int) -> Any:
    """Raises ValueError, also for a compressed one that holds more than `most_bytes`."""
    try:
        decoded = _Payload.FromString(payload)
        if decoded.uuid == _COMPRESSED:
            inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
            decoded = _Payload.FromString(inflater.decompress(decoded.body, most_bytes + 1))
            if not inflater.eof:
                raise ValueError("it is cut short")
    except (DecodeError, zlib.error) as error:
        raise ValueError(str(error)) from None
    return decoded


def named_metrics(
    metrics: Iterable[Any], aliases: dict[tuple[str, int], str], is_birth: bool, within: str = ""
) -> Iterator[tuple[str | None, Any]]:
    """Each metric with its name, or None for an alias that is unknown. A birth adds to `aliases`.

    A template's members are named as in "Motor/Speed".
    """
    for metric in metrics:
        name = f"{within}{metric.name}" if metric.name else None
        if name is None and metric.HasField("alias"):
            name = aliases.get((within, metric.alias))
        elif is_birth and name and metric.HasField("alias"):
            # An alias that a birth gives twice stands for neither.
            aliases[within, metric.alias] = "" if (within, metric.alias) in aliases else name
        if not (name and metric.HasField("template_value")):
            yield name or None, metric
        elif not (template := metric.template_value).is_definition:
            yield from named_metrics(template.metrics, aliases, is_birth, f"{name}/")


def value_of(metric: Any, datatype: int) -> object:
    """None for null. Raises LookupError for an integer whose `datatype` is unknown."""
    if metric.is_null:
        return None
    if (holder := metric.WhichOneof("value")) is None:
        return "no single value"  # but an array, a table or bytes
    value = getattr(metric, holder)
    if holder not in ("int_value", "long_value"):
        return value
    # Senders differ in whether they extend a narrow number's sign to the width of its field.
    if bits := _SIGNED_BITS.get(datatype):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return value % 2 ** _UNSIGNED_BITS[datatype]


def quality_of(metric: Any) -> int | None:
    properties = metric.properties
    for key, held in zip(properties.keys, properties.values, strict=False):
        if key == "Quality":
            return int(held.int_value or held.long_value)
    return None
