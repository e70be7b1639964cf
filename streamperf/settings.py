"""Settings, from defaults, a TOML file, the environment and options, in rising priority."""

import difflib
import logging
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta

from streamperf.errors import StreamperfError

log = logging.getLogger(__name__)

ENV_PREFIX = "STREAMPERF_"
FOLDER_SETTINGS = "client.toml"
DAY = 86400.0

Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Interval = Annotated[float, Meta(gt=0, le=DAY)]

_UNITS = {"s": 1, "min": 60, "h": 3600, "d": DAY}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})")
_ADDRESS = re.compile(
    r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::([0-9]{1,5}))?", re.ASCII
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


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
    topic_configs: Annotated[
        str,
        Meta(description="Configs of new topics, as `[TOPIC:]KEY=VALUE ...`. No value drops one of ours."),
    ] = ""

    grace: Annotated[Seconds, Meta(description="Seconds to wait for stragglers before sealing.")] = 30.0
    job_idle: Annotated[
        Seconds, Meta(description="Seconds of silence that seal an ended job with no `job.end`.")
    ] = 900.0
    remember: Annotated[
        Seconds,
        Meta(description="Seconds after a job's end, in event time, from which its id starts a new job."),
    ] = 30 * DAY

    checkpoint_interval: Annotated[
        Interval, Meta(description="Seconds between checkpoints of a worker that keeps up.")
    ] = 0.2
    session_timeout: Annotated[
        Interval, Meta(description="Seconds after which a silent worker's partitions move to another.")
    ] = 10.0
    stall_timeout: Annotated[
        Interval, Meta(description="Seconds without progress after which a worker or sink exits.")
    ] = 120.0
    connect_timeout: Annotated[Interval, Meta(description="Seconds to wait for a broker that is silent.")] = (
        10.0
    )

    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="What the broker's listener speaks."),
    ] = "PLAINTEXT"
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        Meta(description="How to log in, under a SASL protocol."),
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
    collected: Annotated[
        bool, Meta(description="A collector books the scheduler's jobs, so `exec` inside one only measures.")
    ] = False
    collected_source: Annotated[str, Meta(description="That collector's `--source`, if it has one.")] = ""
    http_admins: Annotated[
        str, Meta(description="The users who see all under `serve --user-header`, as NAME[,...].")
    ] = ""
    spool_dir: Annotated[
        str,
        Meta(
            description="Where clients keep events while no broker answers. Default: the user's state folder."
        ),
    ] = ""
    spool_limit: Annotated[int, Meta(ge=0, description="Bytes that the spool may hold.")] = 256 * 2**20

    def __post_init__(self) -> None:
        self.addresses()
        if self.sasl_password and self.sasl_password_file:
            raise ValueError("sasl_password and sasl_password_file are both set; keep one")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile is set without ssl_certfile")

    def __repr__(self) -> str:
        # Never the secrets: a repr ends up in logs.
        return f"Settings(broker={self.broker!r}, cluster={self.cluster!r}, ...)"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [("broker", self.broker), ("cluster", self.cluster)]

    def addresses(self) -> list[Address]:
        addresses = []
        for part in self.broker.split(","):
            match = _ADDRESS.fullmatch(part.strip())
            if not match or not 0 < (port := int(match[3] or 9092)) < 65536:
                # The value is not quoted, because a URL could hold a password.
                raise ValueError("broker must be HOST:PORT[,...], such as kafka1:9092,kafka2:9092")
            addresses.append(Address(match[1] or match[2], port))
        return addresses

    def topic(self, name: str) -> str:
        return f"{self.cluster}.{name}"

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {ENV_PREFIX + name.upper(): str(value) for name, value in msgspec.structs.asdict(self).items()}


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def load_settings(
    config: str | os.PathLike[str] | None = None,
    *,
    folder: str | os.PathLike[str] | None = None,
    **overrides: Any,
) -> Settings:
    """Read `config` (or `$STREAMPERF_CONFIG`), then the environment, then the overrides that are not None.

    Where none of them names a file or a broker, the file that `streamperf up` left in `folder` is read.
    """
    path = config or os.environ.get(ENV_PREFIX + "CONFIG")
    if folder and not (path or overrides.get("broker") or os.environ.get(ENV_PREFIX + "BROKER")):
        path = Path(folder, FOLDER_SETTINGS) if os.path.exists(Path(folder, FOLDER_SETTINGS)) else None
    values = read_settings_file(Path(path)) if path else {}
    values |= _read_environment(os.environ)
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return Settings(**{name: _convert(name, value) for name, value in values.items()})
    except ValueError as error:
        raise StreamperfError(f"bad setting: {error}") from None


def _convert(name: str, value: Any) -> Any:
    if name not in _TYPES:
        raise ValueError(f"there is no setting `{name}`.{_suggestion(name, 0.6)}")
    annotation = _TYPES[name]
    kind = get_args(annotation)[0]
    choices = get_args(kind)
    if name in ("broker", "http_admins") and isinstance(value, list):
        value = ",".join(map(str, value))
    elif choices:
        value = next((choice for choice in choices if choice.lower() == str(value).lower()), value)
    elif kind is float and (duration := _DURATION.fullmatch(str(value))):
        value = float(duration[1]) * _UNITS[duration[2]]
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as error:
        advice = ""
        if choices:
            advice = f". Choose from {', '.join(choices)}."
        elif kind is float:
            advice = f". Give seconds, or a number and one of the units {', '.join(_UNITS)}."
        elif name == "cluster":
            advice = ". Use letters, digits, dots, hyphens and underscores."
        raise ValueError(f"`{name}`: {error}{advice}") from None


def _suggestion(name: str, likeness: float) -> str:
    close = difflib.get_close_matches(name.lower(), _TYPES, 1, likeness)
    return f" Did you mean `{close[0]}`?" if close else ""


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StreamperfError(f"cannot read the settings in {path}: {error}") from None


def _read_environment(environment: Mapping[str, str]) -> dict[str, str]:
    values = {}
    for variable, value in environment.items():
        if variable.startswith(ENV_PREFIX) and value:
            name = variable.removeprefix(ENV_PREFIX).lower()
            if name in _TYPES:
                values[name] = value
            elif suggestion := _suggestion(name, 0.85):
                # Only near misses: Kubernetes, for one, sets variables with this prefix for a Service.
                log.warning("%s is not a setting, and is ignored.%s", variable, suggestion)
    return values
