"""Other people's files, which live beside the checkout and are never copied into it."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("PUBLIC_TEST_DATA", Path(__file__).parents[2] / "shared"))
needs_public_data = pytest.mark.skipif(
    not (ROOT / "datasets").is_dir(), reason="set PUBLIC_TEST_DATA to the public data folder"
)
