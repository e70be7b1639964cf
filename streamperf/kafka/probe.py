"""Finding a broker that answers, or the reason why none does.

aiokafka reports every failure to connect as "Unable to bootstrap", so the causes are told apart here.
"""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import (
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.admin import SaslHandShakeRequest
from aiokafka.protocol.metadata import MetadataRequest

from streamperf.kafka.security import (
    BadCredentials,
    BrokerUnreachable,
    ConnectionFailure,
    ProtocolMismatch,
    TlsFailure,
    security_options,
)
from streamperf.settings import Address, Settings

_HUNG_UP = (KafkaError, ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLError)


async def find_broker(settings: Settings) -> Address:
    """The first of the brokers to let us in. Raises a ConnectionFailure within `connect_timeout`."""
    probe = _Probe(settings)
    return await _first_success(probe.bootstrap(address) for address in settings.addresses())


async def _first_success(attempts: Iterable[Coroutine[Any, Any, Address]]) -> Address:
    # All at once, so that a machine that is switched off does not hold up the others.
    tasks = [asyncio.create_task(attempt) for attempt in attempts]
    try:
        for attempt in asyncio.as_completed(tasks):
            with suppress(ConnectionFailure):
                return await attempt
    finally:
        for task in tasks:
            task.cancel()
        failures = await asyncio.gather(*tasks, return_exceptions=True)
    for failure in failures:
        if isinstance(failure, ConnectionFailure) and not isinstance(failure, BrokerUnreachable):
            raise failure
    raise BrokerUnreachable("\n".join(map(str, failures)))


class _Probe:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._security = security_options(settings)
        self._deadline = asyncio.get_running_loop().time() + settings.connect_timeout

    async def bootstrap(self, address: Address) -> Address:
        advertised = await self._ask_for_brokers(address)
        if advertised and address not in advertised:
            try:
                await _first_success(map(self._reach, advertised))
            except BrokerUnreachable:
                raise BrokerUnreachable(
                    f"Kafka answers at {address}, but sends its clients on to {', '.join(map(str, advertised))}, "
                    "where nothing answers from here. Check the broker's advertised.listeners."
                ) from None
        return address

    async def _reach(self, address: Address) -> Address:
        await self._ask_for_brokers(address)
        return address

    async def _ask_for_brokers(self, address: Address) -> list[Address]:
        try:
            async with self._connect(address, **self._security) as connection:
                metadata = await connection.send(MetadataRequest([]))
        except (OSError, KafkaError) as error:
            raise await self._explain(error, address) from None
        return [Address(host, port) for _, host, port, *_ in metadata.brokers]

    async def _explain(self, error: Exception, address: Address) -> ConnectionFailure:
        settings = self._settings
        if isinstance(error, SaslAuthenticationFailed):
            return BadCredentials(
                f"Kafka at {address} refused the login of {settings.sasl_username} by {settings.sasl_mechanism}. "
                "Check sasl_username and the password, and that the user exists for this sasl_mechanism."
            )
        if isinstance(error, ssl.SSLCertVerificationError):
            return TlsFailure(
                f"cannot trust the certificate of {address}: {error.verify_message.rstrip('.')}. Set ssl_cafile "
                "to the authority that signed it, and give --broker a name that the certificate lists."
            )
        if isinstance(error, _HUNG_UP) and (mismatch := await self._examine_listener(error, address)):
            return mismatch
        return BrokerUnreachable(
            f"no Kafka broker answers at {address} ({self._cause(error)}). "
            "Check --broker, or start one with `streamperf up`."
        )

    async def _examine_listener(self, error: Exception, address: Address) -> ConnectionFailure | None:
        """Find out what the listener speaks. No password is sent while doing so."""
        ours = self._settings.security_protocol
        mechanisms = await self._mechanisms(address, None)
        tls = mechanisms is None
        if tls:
            mechanisms = await self._mechanisms(address, self._security.get("ssl_context") or _trusting())
        if mechanisms is None:
            return await self._examine_tls(error, address)
        theirs = ("SASL_" if mechanisms else "") + ("SSL" if tls else "PLAINTEXT")
        if theirs != ours:
            return ProtocolMismatch(
                f"Kafka at {address} expects {theirs}, but security_protocol is {ours}. "
                "Change that setting, or use another of the broker's ports."
            )
        if isinstance(error, UnsupportedSaslMechanismError):
            return ProtocolMismatch(
                f"Kafka at {address} does not offer {self._settings.sasl_mechanism}. "
                f"Set sasl_mechanism to one that it does: {', '.join(sorted(mechanisms))}."
            )
        return None

    async def _examine_tls(self, error: Exception, address: Address) -> ConnectionFailure | None:
        ours = self._settings.security_protocol
        try:
            async with asyncio.timeout_at(self._deadline):
                _, writer = await asyncio.open_connection(*address, ssl=_trusting())
                writer.transport.abort()
        except OSError as refusal:
            if "ALERT" not in str(refusal):
                return None
        if not ours.endswith("SSL"):
            return ProtocolMismatch(
                f"{address} expects TLS, but security_protocol is {ours}. Set it to SSL or SASL_SSL."
            )
        advice = (
            f"does not accept {self._settings.ssl_certfile}: check its dates and who signed it"
            if self._settings.ssl_certfile
            else "requires a client certificate: set ssl_certfile and ssl_keyfile"
        )
        return TlsFailure(f"{address} ended the TLS session ({self._cause(error)}). Most likely it {advice}.")

    async def _mechanisms(self, address: Address, context: ssl.SSLContext | None) -> list[str] | None:
        """The SASL mechanisms on offer, or None if Kafka does not answer this way."""
        protocol = "SSL" if context else "PLAINTEXT"
        try:
            async with self._connect(address, security_protocol=protocol, ssl_context=context) as connection:
                answer = await connection.send(SaslHandShakeRequest(self._settings.sasl_mechanism))
        except (OSError, KafkaError):
            return None
        return list(answer.enabled_mechanisms)

    @asynccontextmanager
    async def _connect(self, address: Address, **options: Any) -> AsyncIterator[AIOKafkaConnection]:
        connection = AIOKafkaConnection(*address, client_id="streamperf", **options)
        try:
            async with asyncio.timeout_at(self._deadline):
                await connection.connect()
                yield connection
        finally:
            connection.close()

    def _cause(self, error: BaseException) -> str:
        error = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
        if isinstance(error, TimeoutError):
            return f"silent for {self._settings.connect_timeout:g} s"
        if isinstance(error, socket.gaierror):
            return "the name cannot be resolved"
        if isinstance(error, ssl.SSLError):
            return (error.reason or "TLS error").lower().replace("_", " ")
        if isinstance(error, _HUNG_UP):
            return "the connection was closed"
        return (
            os.strerror(error.errno).lower()
            if isinstance(error, OSError) and error.errno
            else "no connection"
        )


def _trusting() -> ssl.SSLContext:
    """Checks no certificate, so it serves only to learn whether a port speaks TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
