"""Each of these compiles all of Quorem."""

from installation import ROOT, Installation, built


def test_pip_builds_the_sdist(tmp_path):
    Installation(tmp_path, built("*.tar.gz")).check()


def test_pip_builds_the_repository(tmp_path):
    Installation(tmp_path, f"git+{ROOT.as_uri()}").check()
