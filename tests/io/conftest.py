import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "no-telling-name"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save
