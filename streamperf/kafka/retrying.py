"""Asking Kafka again, while it elects a leader or a coordinator."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiokafka.errors import KafkaError

from streamperf.settings import Settings

T = TypeVar("T")


async def retrying(settings: Settings, ask: Callable[[], Awaitable[T]]) -> T:
    """For `connect_timeout` at most. A new Kafka elects its group coordinator only when first asked for it."""
    patient_until = time.monotonic() + settings.connect_timeout
    while True:
        try:
            return await ask()
        except KafkaError as error:
            if not error.retriable or time.monotonic() > patient_until:
                raise
        await asyncio.sleep(0.3)
