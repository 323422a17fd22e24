"""The keys of gateway.toml."""

from pathlib import Path

from offnorm.config.settings import SERVICE_DATA_DIR, Gateway, Sparkplug, Storage, UplinkSettings
from offnorm.times import DAY, HOUR, MINUTE
from offnorm_drivers.broker.address import parse_broker_url
from offnorm_drivers.broker.keys import BROKER_REMEDIES, read_broker
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table

TO_THE_TOP = "move it to the top of the file, above the first [header]"
_IN_A_MACHINE = "move it to the machine's file in machines/"
_AT_THE_TOP = dict.fromkeys(("name", "data_dir"), TO_THE_TOP)
_REMEDIES = dict.fromkeys(("sources", "signals", "detection"), _IN_A_MACHINE) | {
    "url": "move it under [uplink]",
    "sparkplug": "write the header as [uplink.sparkplug]",
}


def read_identity(table: Table, folder: Folder) -> tuple[str, Path]:
    name = table.require("name", values.topic_level, '"hall-a"') or ""
    return name, table.get("data_dir", folder.resolve, SERVICE_DATA_DIR)


def read_gateway(table: Table, folder: Folder) -> Gateway:
    """All but the machines and the hash."""
    name, data_dir = read_identity(table, folder)
    uplink = table.table("uplink")
    gateway = Gateway(
        name=name,
        data_dir=data_dir,
        uplink=_read_uplink(uplink, folder) if "uplink" in table and uplink.sound else None,
        storage=_read_storage(table.table("storage")),
    )
    table.finish(_REMEDIES)
    return gateway


def _read_uplink(table: Table, folder: Folder) -> UplinkSettings | None:
    address = table.require("url", _broker_url, '"mqtts://scada.example:8883"')
    broker = read_broker(table, address, folder)
    base = UplinkSettings(broker=broker or Broker(host=""))
    sparkplug = table.table("sparkplug")
    uplink = UplinkSettings(
        broker=base.broker,
        heartbeat_ms=table.get("heartbeat", values.duration(100, DAY), base.heartbeat_ms),
        accept_orders=table.get("accept_orders", values.flag, base.accept_orders),
        sparkplug=_read_sparkplug(sparkplug) if "sparkplug" in table and sparkplug.sound else None,
    )
    table.finish(BROKER_REMEDIES | _AT_THE_TOP)
    return uplink if broker else None


def _broker_url(value: object) -> Broker:
    return parse_broker_url(value if isinstance(value, str) else "")


def _read_sparkplug(table: Table) -> Sparkplug | None:
    group = table.require("group", values.topic_level, '"plant-1"')
    primary_host = table.get("primary_host", values.topic_level)
    client_id = table.get("client_id", values.line)
    table.finish()
    return Sparkplug(group=group, primary_host=primary_host, client_id=client_id) if group else None


def _read_storage(table: Table) -> Storage:
    base = Storage()
    storage = Storage(
        keep_ms=table.get("keep", values.duration(MINUTE, 3650 * DAY), base.keep_ms),
        max_bytes=table.get("max_size", values.size(256 * 1024), base.max_bytes),
        min_free_bytes=table.get("min_free", values.size(0)),
        commit_every_ms=table.get("commit_every", values.duration(10, HOUR), base.commit_every_ms),
    )
    table.finish(_AT_THE_TOP)
    return storage
