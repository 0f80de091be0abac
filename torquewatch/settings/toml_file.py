"""Reading the TOML that people write: config and rule files."""

import re
import tomllib
import types
import typing
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from torquewatch.cluster.units import parse_clock
from torquewatch.system.errors import ConfigError, cannot_open
from torquewatch.system.text import clip, unknown_name

T = TypeVar("T")

FILE_LIMIT = 2**20
_LONGEST_DURATION = 3650 * 86400
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+)"
_PARTS = re.compile(rf"{_PART}(?:(?:, ?| and | ?){_PART}){{0,4}}")
_UNITS = {
    word: seconds
    for seconds, words in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for word in words.split()
}


class Duration(float):
    """Seconds."""


def parse_duration(value: object) -> Duration:
    """Reads `90m`, `1 hour, 30 minutes`, `01:30:00` or `PT1H30M`. A bare number is refused."""
    text = " ".join(str(value).lower().split())
    if text.startswith("p"):  # ISO 8601, where an M before the T would mean months
        days, _, time = text[1:].partition("t")
        text = text if "m" in days else days + time
    seconds: float | None = None
    if text == "0":
        seconds = 0
    elif text.count(":") >= 2:
        seconds = parse_clock(text)
    elif re.fullmatch(r"[\d.:]+", text):
        raise ValueError(f"'{clip(text, 40)}' has no unit; write it like '90s', '5m' or '01:30:00'")
    elif _PARTS.fullmatch(text):
        parts = re.findall(_PART, text)
        if all(unit in _UNITS for _, unit in parts):
            seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds is None or seconds > _LONGEST_DURATION:
        raise ValueError(f"'{clip(text, 40)}' is no duration like '90s', '5m', '1h30m' or '2d'")
    return Duration(seconds)


def read_toml(path: Path) -> dict[str, Any]:
    """Reads a file, or raises a ConfigError that names the file and the line at fault."""
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise ConfigError(f"{path}: larger than the limit of {FILE_LIMIT >> 20} MB")
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        error.filename = path  # a failed read names no file
        raise ConfigError(cannot_open(error)) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8, which TOML requires; save it as UTF-8") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f": {clip(text.split(chr(10))[int(place[1]) - 1], 80)!a}" if place else ""
        raise ConfigError(f"{path}: {error}{line}") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested too deeply") from None


@lru_cache(maxsize=1024)
def key_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def tidy_keys(table: Mapping[str, Any], where: object) -> dict[str, Any]:
    """Returns the table with its keys in lower case, and with `_` for `-`."""
    tidied = {key_name(key): value for key, value in table.items()}
    if len(tidied) < len(table):
        names = [key_name(key) for key in table]
        twice = next(name for name in names if names.count(name) > 1)
        raise ConfigError(f"{where}: '{twice}' is set twice, in different spellings; remove one")
    return tidied


def convert(table: Mapping[str, Any], kind: type[T], where: object) -> T:
    """Checks a table against the struct `kind`, and builds it. Errors start with `where`."""
    try:
        return msgspec.convert(_tidy(table, kind, where), kind, strict=False, dec_hook=_decode)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{where}: {str(error).replace('`$.', '`')}") from None


def _decode(kind: type, value: object) -> object:
    if kind is Path and isinstance(value, str):
        return Path(value)
    if kind is Duration:
        return parse_duration(value)
    raise TypeError(f"expected text, got {value!r}")


def _tidy(value: Any, kind: Any, where: object) -> Any:
    """Evens out letter case in keys and fixed words, and names the nearest to a wrong one."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union, typing.Annotated):
        return _tidy(value, options[0], where)
    if origin is tuple:
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, options[0], where) for item in items]
    if origin is Literal and isinstance(value, str):
        word = value.strip().lower()
        if word not in options:
            raise ConfigError(f"{where}: {unknown_name('word', value, options)}")
        return word
    if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        table = tidy_keys(value, where)
        for key in table.keys() - fields.keys():
            raise ConfigError(f"{where}: {unknown_name('key', key, fields)}")
        return {key: _tidy(item, fields[key], where) for key, item in table.items()}
    return value
