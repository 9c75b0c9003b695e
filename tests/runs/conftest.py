import pytest

from reidkit.store.store import Store


@pytest.fixture
def create_store(tmp_path):
    """A function that creates an empty run below `tmp_path`, and opens it without its lock."""
    stores = []

    def create(name="run", kind="match", **settings):
        Store.create(tmp_path / name, kind=kind, **settings)
        stores.append(Store(tmp_path / name))
        return stores[-1]

    yield create
    for store in stores:
        store.__exit__(None, None, None)
