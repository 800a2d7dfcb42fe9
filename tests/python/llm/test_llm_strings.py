import zlib

from quorem.llm._strings import Strings


def test_strings_are_found_as_a_dict_finds_them():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    words = ["", "a", "plumless", "é▁", "\udc80", "a", "buckeroo", *map(str, range(257))]
    strings, positions = Strings(words), {word: at for at, word in enumerate(words)}
    assert [strings[at] for at in range(len(strings))] == words
    for word in [*words, "b", "aa", "257"]:
        assert strings.find(word) == positions.get(word)
    assert Strings(["plumless"]).find("buckeroo") is None
    assert Strings([]).find("") is None
