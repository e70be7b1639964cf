"""The settings of a client that is made in Python."""

import msgspec

from streamperf.settings import Settings, load_settings


def client_settings(broker: str | None, cluster: str | None, settings: Settings | None) -> Settings:
    """`broker` and `cluster`, over `settings`, or else over the environment and the settings file."""
    given = {name: value for name, value in (("broker", broker), ("cluster", cluster)) if value is not None}
    if settings is None:
        return load_settings(None, **given)
    return msgspec.structs.replace(settings, **given)
