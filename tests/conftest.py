import pytest

pytest.register_assert_rewrite("command", "models", "samples")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
