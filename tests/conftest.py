import pytest

pytest.register_assert_rewrite("helpers")

from helpers import Repo  # noqa: E402


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return Repo((tmp_path / "repo").resolve())
