"""What is allowed in a broker's login, but is probably not what was meant."""

from collections.abc import Iterator

from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.broker.tls import CredentialsError, make_context, read_password
from offnorm_drivers.keys.folder import credentials_directory


def login_cautions(broker: Broker) -> Iterator[str]:
    url = broker_url(broker)
    if broker.tls and not broker.verify:
        yield f"{url}: with verify = false anyone can pose as the broker; set ca_file instead"
    if broker.password_file and not broker.tls and broker.host not in ("localhost", "127.0.0.1"):
        yield f"{url}: the password crosses the network unencrypted; use mqtts://"
    files = (broker.ca_file, broker.cert_file, broker.key_file)
    try:
        if any(files) and not any(
            file and file.parent == credentials_directory() for file in files
        ):
            make_context(broker)
        if broker.password_file and broker.password_file.parent != credentials_directory():
            read_password(broker.password_file)
    except CredentialsError as error:
        yield f"{url}: {error}"
