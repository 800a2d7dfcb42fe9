import pytest

from quorem.llm._steps import Steps


@pytest.fixture
def tokens_read(monkeypatch):
    """Every token that any model reads into a Cache."""
    tokens, finish = [], Steps._finish

    def record(cache, chunk):
        tokens.extend(chunk.tolist())
        finish(cache, chunk)

    monkeypatch.setattr(Steps, "_finish", staticmethod(record))
    return tokens
