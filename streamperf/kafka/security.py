"""TLS and SASL, from settings to aiokafka's arguments."""

import ssl
from pathlib import Path
from typing import Any

from streamperf.errors import StreamperfError
from streamperf.settings import Settings


class ConnectionFailure(StreamperfError):
    """A client could not connect. Only `BrokerUnreachable` is likely to pass by itself."""


class BrokerUnreachable(ConnectionFailure):
    """No broker answered."""


class BadCredentials(ConnectionFailure):
    """The SASL user or password is missing or was refused."""


class TlsFailure(ConnectionFailure):
    """A certificate or key could not be read, or one side did not trust the other."""


class ProtocolMismatch(ConnectionFailure):
    """The broker's listener wants another `security_protocol` or `sasl_mechanism`."""


class AccessDenied(StreamperfError):
    """The broker's ACLs do not allow what was asked."""


def security_options(settings: Settings) -> dict[str, Any]:
    """Reads the files anew each time, so that a new client takes up a renewed secret."""
    options: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if settings.security_protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if settings.security_protocol.startswith("SASL"):
        password = _sasl_password(settings)
        if not (settings.sasl_username and password):
            raise BadCredentials(
                f"security_protocol {settings.security_protocol} needs a login. "
                "Set sasl_username, and sasl_password or sasl_password_file."
            )
        options |= {
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": password,
        }
    return options


def _sasl_password(settings: Settings) -> str:
    if not settings.sasl_password_file:
        return settings.sasl_password
    try:
        return Path(settings.sasl_password_file).read_text(encoding="utf-8-sig").rstrip("\n")
    except (OSError, UnicodeError) as error:
        # Not even the path is quoted: it may be the password, given in the wrong setting.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise BadCredentials(f"cannot read the file that sasl_password_file names: {cause}") from None


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile or None)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise TlsFailure(f"cannot read ssl_cafile {settings.ssl_cafile}: {cause}") from None
    if settings.ssl_certfile:
        key = settings.ssl_keyfile or settings.ssl_certfile
        try:
            # Even an empty password keeps OpenSSL from asking at the terminal.
            context.load_cert_chain(settings.ssl_certfile, key, settings.ssl_key_password)
        except OSError as error:
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = (
                    "both must be PEM and belong together, and an encrypted key needs its ssl_key_password"
                )
            raise TlsFailure(
                f"cannot use the certificate {settings.ssl_certfile} with the key {key}: {cause}"
            ) from None
    return context
