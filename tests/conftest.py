import os

import pytest

from jepa_memory.encoders import EncoderSpec, load_encoder
from tests.support.stores import location, postgres_url  # noqa: F401

_KEPT = ("JEPA_MEMORY_TEST_", "JEPA_MEMORY_DATA")


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """No test sees the developer's keys or caches."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("JEPA_MEMORY_", "OPENROUTER_", "OPENAI_", "WANDB_")) and not name.startswith(_KEPT):
                patch.delenv(name)
        patch.setenv("JEPA_MEMORY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Nor their store, server key or .env file."""
    monkeypatch.setenv("JEPA_MEMORY_DB", str(tmp_path / "default.db"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def encoder():
    return load_encoder(EncoderSpec())
