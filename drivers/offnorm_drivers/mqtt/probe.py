"""`offnorm probe` over MQTT: the topics and fields on a broker, and configured signals."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import click

from offnorm_drivers.broker.address import check_topic_filter
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.contract import AskDaemon
from offnorm_drivers.durations import HOUR, SECOND
from offnorm_drivers.errors import InputError
from offnorm_drivers.keys import values
from offnorm_drivers.mqtt.settings import MqttFeed
from offnorm_drivers.mqtt.survey import Probed, Survey, TopicSeen, probe_feed, survey
from offnorm_drivers.options import Options
from offnorm_drivers.shown import Complaint, FeedRead, Grid, Output, PointRead, Shown

_file = click.Path(exists=True, dir_okay=False, path_type=Path)

OPTIONS = [
    click.Option(["--topic", "topics"], multiple=True, help="An MQTT topic filter to listen to."),
    click.Option(["--listen"], default="5s", show_default=True, help="For how long."),
    click.Option(["--password-file"], type=_file, help="For a broker; the user goes in its URL."),
    click.Option(["--ca-file"], type=_file),
    click.Option(["--cert-file"], type=_file),
    click.Option(["--key-file"], type=_file),
    click.Option(
        ["--mqtt-version"], type=click.Choice(["5", "3.1.1"]), default="5", show_default=True
    ),
]
FEED_OPTIONS = ("topics", "listen")

_FILES = ("password_file", "ca_file", "cert_file", "key_file")
_LISTENERS = 16
_NAME_CHARS = 48


def probe_url(address: Broker, options: Options) -> Shown[object]:
    options.allow_only("an MQTT URL", *FEED_OPTIONS, *_FILES, "mqtt_version")
    files = {name: options[name] for name in _FILES}
    broker = replace(address, version=options["mqtt_version"], **files)
    if broker.password_file and not broker.username:
        raise InputError("--password-file needs a user; write the URL as mqtt://user@host")
    if not broker.tls and (broker.ca_file or broker.cert_file or broker.key_file):
        raise InputError("certificates are for TLS; write the URL as mqtts://host")
    if broker.key_file and not broker.cert_file:
        raise InputError("--key-file needs --cert-file")
    return _shown(survey(broker, _topics(options) or ("#",), _seconds(options)), offers=True)


def probe_raw(machine: str, feeds: Sequence[MqttFeed], options: Options) -> None:
    """What else arrives is shown beside the configured signals."""


def probe_feeds(
    feeds: Sequence[MqttFeed], options: Options, ask_daemon: AskDaemon
) -> list[FeedRead]:
    topics, seconds = _topics(options), _seconds(options)
    with ThreadPoolExecutor(_LISTENERS) as pool:
        listening = []
        for feed in feeds:
            wanted = topics or sorted({point.topic for point in feed.points.values()})
            heard = pool.submit(survey, feed.source.broker, wanted, seconds)
            listening.append((feed, pool.submit(probe_feed, feed, seconds), heard))
        return [
            _read(feed, probed.result(), heard.result(), offers=bool(topics))
            for feed, probed, heard in listening
        ]


def _seconds(options: Options) -> float:
    return options.parse("listen", values.duration(1, HOUR)) / SECOND


def _topics(options: Options) -> Sequence[str]:
    topics: Sequence[str] = options["topics"]
    for topic in topics:
        try:
            check_topic_filter(topic)
        except ValueError as error:
            raise InputError(f"--topic: {error}") from None
    return topics


def _read(feed: MqttFeed, probed: Probed, heard: Survey, offers: bool) -> FeedRead:
    reads = {
        at: PointRead(
            value=probed.values.get(at),
            problem=probed.problems.get(at),
            hints=[probed.notes[at]] if at in probed.notes else [],
        )
        for at in feed.points
    }
    # The source's own problem has been said once already.
    shown = _shown(heard, offers) if heard.problem is None else Shown(heard, [], False)
    return FeedRead(problem=probed.problem, points=reads, heard=shown)


def _shown(heard: Survey, offers: bool) -> Shown[Survey]:
    output = [*_output(heard), *(_toml(heard) if offers else ())]
    return Shown(heard, output, heard.problem is None and bool(heard.topics))


def _output(heard: Survey) -> Iterator[Output]:
    if heard.topics:
        rows = [row for seen in heard.topics for row in _rows(seen)]
        yield Grid(["topic", "messages", "field", "value", ""], rows)
    elif heard.problem is None:
        yield "Nothing arrived. Listen for longer with --listen, or widen --topic."
    if heard.left_out:
        yield f"{heard.left_out} messages on further topics are left out; narrow --topic."
    yield from map(Complaint, filter(None, [heard.problem, *heard.warnings]))


def _rows(seen: TopicSeen) -> Iterator[list[str]]:
    lead = [seen.topic, f"{seen.messages}{' + retained' if seen.retained else ''}"]
    for field in seen.fields:
        remark = "not a number" if field.value is None else ""
        remark = "fits time_field" if field.is_time else remark
        yield [*lead, "(none)" if field.field is None else field.field, field.text, remark]
        lead = ["", ""]
    if seen.problem is not None or not seen.fields:
        yield [*lead, "", seen.sample, seen.problem or "no fields"]


def _toml(heard: Survey) -> Iterator[str]:
    taken: set[str] = set()
    # A Sparkplug metric shows on the topics of both its birth and its data.
    fields = {str(field.config): field for seen in heard.topics for field in seen.fields}
    for field in (field for field in fields.values() if field.config):
        if not taken:
            yield from ("", "# Paste the signals that you want into the machine's file.")
        stem = re.sub(r"[^a-z0-9]+", "_", field.name.lower())[-_NAME_CHARS:].strip("_") or "value"
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if name not in taken)
        taken.add(name)
        yield from ("", f"[signals.{name}]")
        for key, text in field.config.items():
            yield f"{key} = {json.dumps(text, ensure_ascii=False)}"
