"""`quorem run` on a GPU."""

from tiny_models import LLAMA, write_gguf

from quorem import _cli


def test_run_gives_the_same_text_on_vulkan(tmp_path, capsys):
    file = write_gguf(tmp_path, LLAMA)
    texts = []
    for device in "cpu", "vulkan":
        options = ["--raw", "--prompt", "Hi", "--max-tokens", "6", "--device", device]
        assert _cli.main(["run", str(file), *options]) == 0
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1] != "\n"
