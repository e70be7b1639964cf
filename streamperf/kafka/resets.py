"""Making a connection that was reset an error of Kafka's, which aiokafka retries, under uvloop too."""

from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError

_send = AIOKafkaConnection.send


def survive_resets() -> None:
    AIOKafkaConnection.send = _send_if_open


def _send_if_open(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
    # Until its reader has noticed, uvloop answers a write with a RuntimeError, which would end the client's tasks.
    if connection._writer is not None and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        raise KafkaConnectionError(f"the connection to {connection.host}:{connection.port} was reset")
    return _send(connection, request, expect_response)
