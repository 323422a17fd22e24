"""A first config, made from the commented examples."""

import json
import re
from pathlib import Path

from offnorm.config.sources import parse_source_url
from offnorm_drivers.registry import DRIVERS, keys_of

_COMMENT_COLUMN = 38


def examples_dir() -> Path:
    """A wheel carries the examples inside the package; a checkout has them in config/."""
    package = Path(__file__).parent.parent
    return (
        package / "examples"
        if (package / "examples").is_dir()
        else package.parent.parent / "config"
    )


def gateway_text(name: str, data_dir: Path, broker_url: str | None) -> str:
    text = _set(_set(_example("gateway.toml"), "name", name), "data_dir", str(data_dir))
    if broker_url:
        text = _set(text.replace("\n#[uplink]\n", "\n[uplink]\n"), "url", broker_url)
    return text


def machine_text(source_url: str | None) -> str:
    driver = parse_source_url(source_url).driver if source_url else DRIVERS[0]
    text = _example(f"machines/{keys_of(driver).EXAMPLE_MACHINE}.toml")
    return _set(text, "url", source_url) if source_url else text


def _example(name: str) -> str:
    return (examples_dir() / name).read_text(encoding="utf-8")


def _set(text: str, key: str, value: str) -> str:
    """Fill in the first line for `key`, commented out or not, and keep its remark."""
    line = f"{key} = {json.dumps(value, ensure_ascii=False)} ".ljust(_COMMENT_COLUMN)
    return re.sub(rf'^#?{key} = "[^"]*" *', lambda _: line, text, count=1, flags=re.MULTILINE)
