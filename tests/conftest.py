import pytest

pytest_plugins = ["run_fixtures"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
