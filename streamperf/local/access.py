"""Who may reach the cluster that `up` runs, and the file that tells its clients how."""

import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.settings import FOLDER_SETTINGS, Settings, read_settings_file

_HEADING = "# How to reach this cluster. `streamperf up` writes it anew at each start.\n"


class Admission:
    """`private` of None keeps the folder's last choice, so that a forgotten flag opens nothing."""

    def __init__(self, folder: Path, private: bool | None) -> None:
        self._folder, self._path = folder, folder / FOLDER_SETTINGS
        self._token = (read_settings_file(self._path) if self._path.exists() else {}).get("http_token", "")
        self.private = bool(self._token) if private is None else private

    def guard(self, settings: Settings) -> Settings:
        """Close a private folder to others, and give its page a token."""
        if not self.private:
            return replace(settings, http_token="") if settings.http_token == self._token else settings
        self._folder.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        if self._folder.stat().st_mode & 0o077:
            raise StreamperfError(
                f"the file system of {self._folder} cannot keep others out. Name another --out."
            )
        return replace(settings, http_token=settings.http_token or self._token or secrets.token_hex(16))

    def save(self, settings: Settings, given: Mapping[str, object]) -> None:
        values = {**given, "cluster": settings.cluster}
        if self.private:
            values["http_token"] = settings.http_token
        # JSON's strings and booleans are TOML's.
        lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())
        write_file(self._path, _HEADING + "".join(lines), secret=self.private)


def write_file(path: Path, text: str, *, secret: bool) -> None:
    """Replace the file in one step. Only its owner can ever read a secret one."""
    draft, mode = path.with_name(path.name + ".new"), 0o600 if secret else 0o666
    draft.unlink(missing_ok=True)
    with open(draft, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)
    draft.replace(path)
