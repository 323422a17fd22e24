"""`offnorm probe` for the topics and fields on a broker."""

from collections.abc import Iterator, Sequence

import click

from offnorm.cli.common import print_table, printable
from offnorm.errors import InputError
from offnorm_drivers.broker.address import check_topic_filter
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.mqtt.survey import Survey, TopicSeen, survey


def probe_broker(broker: Broker, topics: Sequence[str], seconds: float) -> Survey:
    if broker.password_file and not broker.username:
        raise InputError("--password-file needs a user; write the URL as mqtt://user@host")
    if not broker.tls and (broker.ca_file or broker.cert_file or broker.key_file):
        raise InputError("certificates are for TLS; write the URL as mqtts://host")
    if broker.key_file and not broker.cert_file:
        raise InputError("--key-file needs --cert-file")
    for topic in topics:
        try:
            check_topic_filter(topic)
        except ValueError as error:
            raise InputError(f"--topic: {error}") from None
    return survey(broker, topics, seconds)


def show_survey(heard: Survey) -> None:
    if heard.topics:
        rows = [row for seen in heard.topics for row in _rows(seen)]
        print_table(["topic", "messages", "field", "value", ""], rows)
    elif heard.problem is None:
        click.echo("Nothing arrived. Listen for longer with --listen, or widen --topic.")
    if heard.left_out:
        click.echo(f"{heard.left_out} messages on further topics are left out; narrow --topic.")
    for line in filter(None, [heard.problem, *heard.warnings]):
        click.echo(printable(line), err=True)


def _rows(seen: TopicSeen) -> Iterator[list[str]]:
    lead = [seen.topic, f"{seen.messages}{' + retained' if seen.retained else ''}"]
    for field in seen.fields:
        remark = "not a number" if field.value is None else ""
        remark = "fits time_field" if field.is_time else remark
        yield [*lead, "(none)" if field.field is None else field.field, field.text, remark]
        lead = ["", ""]
    if seen.problem is not None or not seen.fields:
        yield [*lead, "", seen.sample, seen.problem or "no fields"]
