"""A site's prices, from a TOML file."""

import difflib
import os
import tomllib
from bisect import bisect_left
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from streamperf.errors import StreamperfError

# Each price, and the figure that it is charged on.
PRICES = {"core_hour": "core_seconds", "gpu_hour": "gpu_seconds", "billing_hour": "billing_seconds"}
# Each wins over the one before.
OVERRIDES = ("queue", "qos", "gpu_type")
MAX_PRICE = 10**9
MAX_PLACES = 12
MAX_BYTES = 2**20

Prices = dict[str, Decimal]


class BadRates(StreamperfError):
    """A rates file that cannot be used. The message names the line."""


class Rates(NamedTuple):
    currency: str
    prices: Prices
    # By key, such as `queue`, and then by its value.
    overrides: dict[str, dict[str, Prices]]

    def tables(self) -> list[Prices]:
        return [self.prices, *(prices for named in self.overrides.values() for prices in named.values())]


class _Mistake(Exception):
    def __init__(self, keys: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.keys = keys


def load_rates(path: str | os.PathLike[str]) -> Rates:
    """Raises BadRates."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise BadRates(f"{path}: a rates file may have {MAX_BYTES:,} bytes at most")
        rates = _rates(tomllib.loads(text, parse_float=Decimal))
    except OSError as error:
        raise BadRates(f"cannot read the rates in {path}: {error.strerror}") from None
    except _Mistake as mistake:
        raise BadRates(f"{path}, line {_line_of(text, mistake.keys)}: {mistake}") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise BadRates(f"{path} is not TOML in UTF-8, such as `core_hour = 0.02`: {error}") from None
    if not any(rates.tables()):
        raise BadRates(f"{path} sets no price. Give one of {', '.join(PRICES)}, such as `core_hour = 0.02`.")
    return rates


def _rates(document: dict[str, Any]) -> Rates:
    if not isinstance(currency := document.pop("currency", ""), str):
        raise _Mistake(("currency",), 'the currency is text, such as "EUR"')
    overrides = {}
    for key in (key for key in OVERRIDES if key in document):
        if not isinstance(named := document.pop(key), dict):
            raise _Mistake((key,), f"write a table for each {key}, such as [{key}.NAME]")
        overrides[key] = {name: _override(key, name, table) for name, table in named.items()}
    return Rates(currency, _prices((), document, ("currency", *PRICES, *OVERRIDES)), overrides)


def _override(key: str, name: str, table: Any) -> Prices:
    if not isinstance(table, dict):
        raise _Mistake((key, name), f"name the {key} in the table's heading, such as [{key}.NAME]")
    for inner, value in table.items():
        if isinstance(value, dict):
            raise _Mistake((key, name, inner), f'a name with a dot needs quotes: [{key}."{name}.{inner}"]')
    return _prices((key, name), table, tuple(PRICES))


def _prices(place: tuple[str, ...], table: dict[str, Any], known: tuple[str, ...]) -> Prices:
    for name, price in table.items():
        if name not in PRICES:
            close = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(known)}."
            raise _Mistake((*place, name), f"there is no `{name}` here. {hint}")
        if type(price) not in (int, Decimal) or not Decimal(price).is_finite():
            raise _Mistake((*place, name), f"`{name}` must be a number without quotes, such as 0.02")
        if not 0 <= price <= MAX_PRICE or round(Decimal(price), MAX_PLACES) != price:
            limits = f"from 0 to {MAX_PRICE:,}, with at most {MAX_PLACES} decimal places"
            raise _Mistake((*place, name), f"`{name}` must be {limits}")
    return {name: Decimal(price) for name, price in table.items()}


def _line_of(text: str, keys: tuple[str, ...]) -> int:
    """tomllib keeps no positions, so this looks for the shortest start of the text that has the keys."""
    lines = text.split("\n")

    def has_keys(count: int) -> bool:
        for stop in range(count, len(lines) + 1):
            with suppress(tomllib.TOMLDecodeError):
                table = tomllib.loads("\n".join(lines[:stop]))
                break
        for key in keys[:-1]:
            table = table.get(key, {})
        return keys[-1] in table

    return bisect_left(range(len(lines) + 1), True, key=has_keys)
