"""Keeping aiokafka's log from giving away a password or burying our own messages."""

import logging

from aiokafka.errors import GroupCoordinatorNotAvailableError

REPEAT_SECONDS = 60.0

# A filter sees only the records of its own logger, not those of the loggers below it.
_NOISY = (
    "aiokafka",
    "aiokafka.cluster",
    "aiokafka.conn",
    "aiokafka.consumer.fetcher",
    "aiokafka.consumer.group_coordinator",
    "aiokafka.producer.sender",
)


class _Repeats(logging.Filter):
    """Lets each kind of complaint through once a minute. While a broker is down they come ten a second."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        place = (record.pathname, record.lineno)
        if 0 <= record.created - self._last.get(place, 0) < REPEAT_SECONDS:
            return False
        self._last[place] = record.created
        return True


def _has_no_login(record: logging.LogRecord) -> bool:
    # At DEBUG, aiokafka logs every request whole, and that of a login holds the password.
    return not any(type(argument).__name__.startswith("SaslAuthenticate") for argument in record.args or ())


def _is_not_routine(record: logging.LogRecord) -> bool:
    # The first group of a new Kafka always has to ask again for its coordinator.
    return not any(isinstance(argument, GroupCoordinatorNotAvailableError) for argument in record.args or ())


def _without_expected_trace(record: logging.LogRecord) -> bool:
    # A worker ends aiokafka's sender on purpose when a commit gets no answer.
    if record.exc_info and record.exc_info[0] is ConnectionError:
        record.msg, record.args, record.exc_info = str(record.exc_info[1]), (), None
    return True


def tame_aiokafka() -> None:
    # A program that has not set up logging hears nothing: our errors say the same, better.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    logging.getLogger("aiokafka.conn").addFilter(_has_no_login)
    logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_is_not_routine)
    logging.getLogger("aiokafka.producer.sender").addFilter(_without_expected_trace)
    for name in _NOISY:
        logging.getLogger(name).addFilter(_Repeats())
