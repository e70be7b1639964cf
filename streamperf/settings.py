"""Settings, from defaults, a TOML file, the environment and options, in rising priority."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamperf.errors import StreamperfError

ENV_PREFIX = "STREAMPERF_"
DAY = 86400.0

Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Interval = Annotated[float, Meta(gt=0, le=DAY)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    broker: Annotated[str, Meta(description="Kafka brokers, as HOST:PORT[,...].")] = "127.0.0.1:9092"
    cluster: Annotated[
        str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}\Z", description="The prefix of every topic and group.")
    ] = "streamperf"
    encoding: Annotated[Literal["msgpack", "json"], Meta(description="How derived records are encoded.")] = (
        "msgpack"
    )

    partitions: Annotated[
        int,
        Meta(ge=1, le=1024, description="Partitions of a new cluster, and so the most workers it can use."),
    ] = 8
    replication: Annotated[
        int, Meta(ge=0, le=100, description="Replicas of new topics. 0 means one per broker, up to 3.")
    ] = 0
    retention: Annotated[Seconds, Meta(description="Seconds that new topics keep input and streams.")] = (
        7 * DAY
    )

    grace: Annotated[Seconds, Meta(description="Seconds to wait for stragglers before sealing.")] = 30.0
    job_idle: Annotated[
        Seconds, Meta(description="Seconds of silence that seal an ended job with no `job.end`.")
    ] = 900.0
    remember: Annotated[Seconds, Meta(description="Seconds that a sealed job is kept.")] = 30 * DAY

    checkpoint_interval: Annotated[
        Interval, Meta(description="Seconds between checkpoints of a worker that keeps up.")
    ] = 0.2
    session_timeout: Annotated[
        Interval, Meta(description="Seconds after which a silent worker's partitions move to another.")
    ] = 10.0
    stall_timeout: Annotated[
        Interval, Meta(description="Seconds without progress after which a worker or sink exits.")
    ] = 120.0
    connect_timeout: Annotated[Interval, Meta(description="Seconds that a command waits for a broker.")] = (
        10.0
    )

    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], Meta(description="As in Kafka.")
    ] = "PLAINTEXT"
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Meta(description="As in Kafka.")
    ] = "PLAIN"
    sasl_username: Annotated[str, Meta(description="The SASL user.")] = ""
    sasl_password: Annotated[str, Meta(description="The SASL password.")] = ""
    sasl_password_file: Annotated[str, Meta(description="A file that holds the SASL password.")] = ""
    ssl_cafile: Annotated[str, Meta(description="PEM certificates to trust, instead of the system's.")] = ""
    ssl_certfile: Annotated[str, Meta(description="The client's PEM certificate, for mutual TLS.")] = ""
    ssl_keyfile: Annotated[str, Meta(description="The client's PEM key, for mutual TLS.")] = ""
    ssl_key_password: Annotated[str, Meta(description="The password of that key.")] = ""

    out: Annotated[str, Meta(description="The sink's folder.")] = ""
    http_token: Annotated[str, Meta(description="The bearer token that `serve` asks for.")] = ""
    spool_dir: Annotated[
        str,
        Meta(
            description="Where clients keep events while no broker answers. Default: the user's state folder."
        ),
    ] = ""
    spool_limit: Annotated[int, Meta(ge=0, description="Bytes that the spool may hold.")] = 256 * 2**20

    def __repr__(self) -> str:
        # Never the secrets: a repr ends up in logs.
        return f"Settings(broker={self.broker!r}, cluster={self.cluster!r}, ...)"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [("broker", self.broker), ("cluster", self.cluster)]

    def topic(self, name: str) -> str:
        return f"{self.cluster}.{name}"

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {ENV_PREFIX + name.upper(): str(value) for name, value in msgspec.structs.asdict(self).items()}


def load_settings(config: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
    """Read `config` (or `$STREAMPERF_CONFIG`), then the environment, then the overrides that are not None."""
    path = config or os.environ.get(ENV_PREFIX + "CONFIG")
    values = _read_file(Path(path)) if path else {}
    values |= _read_environment(os.environ)
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise StreamperfError(f"bad setting: {str(error).replace('$.', '')}") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StreamperfError(f"cannot read the settings in {path}: {error}") from None


def _read_environment(environment: Mapping[str, str]) -> dict[str, str]:
    names = {ENV_PREFIX + name.upper(): name for name in Settings.__struct_fields__}
    return {name: environment[variable] for variable, name in names.items() if environment.get(variable)}
