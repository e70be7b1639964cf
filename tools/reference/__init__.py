"""Generates schemas/ and docs/reference.md from the code. Run `python -m tools.reference`."""

import json

from tools.reference.asyncapi import asyncapi
from tools.reference.page import page
from tools.reference.schemas import schemas


def generated_files() -> dict[str, str]:
    """The text of each file, by its path in the project."""
    documents = schemas() | {"asyncapi.json": asyncapi()}
    files = {f"schemas/{name}": json.dumps(document, indent=2) + "\n" for name, document in documents.items()}
    return files | {"docs/reference.md": page()}
