import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from model_files import placed, random_blocks, raw_safetensors, write_gguf

from quorem._cli import main


@pytest.fixture
def model(tmp_path):
    def describe(writer):
        writer.add_float32("epsilon", 1e-5)
        writer.add_array("tokens", list("abcdefgh"))
        writer.add_string("template", "x" * 1000)

    tensors = {"norm": np.ones(64, np.float32), "w": random_blocks(Kind.IQ4_NL)}
    return str(write_gguf(tmp_path / "m.gguf", tensors, describe))


def test_it_lists_metadata_and_tensors(model, capsys):
    assert main(["inspect", model]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "gguf: 256 elements in 364 bytes; tensors: 1 float32, 1 IQ4_NL",
        "",
        "metadata",
        "  general.architecture  'test'",
        "  epsilon               1e-05",
        "  tokens                ['a', 'b', 'c', 'd', 'e', 'f', ...] (8 items)",
        f"  template              '{'x' * 80}'... (1,000 characters)",
        "",
        "tensors",
        "  norm  float32  [64]",
        "  w     IQ4_NL   [3, 64]",
    ]
    assert main(["inspect", model, "--full"]) == 0
    assert "x" * 1000 in capsys.readouterr().out


def test_control_characters_stay_text(tmp_path, capsys):
    text = "a\x1b[2J\r\n\x9b\u202eé"
    header = {"__metadata__": {text: text}, text: placed(0, 0, [0], text)}
    (tmp_path / "m").write_bytes(raw_safetensors(header))
    assert main(["inspect", str(tmp_path / "m")]) == 0
    assert capsys.readouterr().out.count(r"a\x1b[2J\r\n\x9b\u202eé") == 5


def test_a_bad_file_gets_one_line(tmp_path, capsys):
    path = tmp_path / "m.gguf"
    for cause in ("No such file", "HTML"):
        assert main(["inspect", str(path)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line
        path.write_text("<html>")
