"""`quorem doctor`, `quorem cache`, and what every command has."""

import platform
import re

import pytest
from support import run_python

import quorem as qm
from quorem import _cli


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "the cache"
    monkeypatch.setenv("QUOREM_CACHE_DIR", str(folder))
    return folder


def doctor(**settings):
    """The status, and each topic's lines."""
    run = run_python("-m", "quorem", "doctor", **settings)
    assert run.stderr == ""
    topics = {}
    for entry in re.split(r"\n(?=\S)", run.stdout.strip()):
        topics[entry.split()[1]] = topics.get(entry.split()[1], "") + " ".join(entry.split()) + "\n"
    return run.returncode, topics


NO_VULKAN = {"VK_ICD_FILENAMES": "none.json", "VK_DRIVER_FILES": "none.json"}


def test_doctor_reports_on_a_sound_machine(cache):
    status, topics = doctor(QUOREM_THREADS="1", QUOREM_CC="cc")
    assert status == 0
    lines = "".join(topics.values()).splitlines()
    assert all(line.startswith(("ok ", "note devices 'vulkan' is software")) for line in lines), (
        topics
    )
    assert re.search(r"/(cc|gcc|clang): .*\d+\.\d+", topics["compiler"])
    assert re.search(r"avx512, 512|avx2, 256|(sse2|neon), 128", topics["vectors"])
    assert topics["threads"].startswith("ok threads 1, of ")
    assert all(f" {device.name}: " in topics["devices"] for device in qm.devices())
    assert f"{cache}: 0 entries" in topics["cache"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors go through C")
def test_doctor_needs_no_compiler_and_no_cache(cache, tmp_path):
    cache.write_text("a file in the folder's place")
    status, topics = doctor(PATH=str(tmp_path), QUOREM_CC="", QUOREM_CROSS_CHECK="", **NO_VULKAN)
    assert status == 0
    assert topics["compiler"].startswith("ok compiler none is needed")
    assert topics["cache"].startswith("note ")


def test_doctor_gives_a_remedy_for_each_problem(cache):
    cache.mkdir()
    cache.chmod(0o777)
    status, topics = doctor(QUOREM_CC="no-such-cc", QUOREM_THREADS="many", **NO_VULKAN)
    assert status == 1
    assert re.match(r"PROBLEM .*'no-such-cc'.*apt-get install gcc", topics["compiler"])
    assert re.search(r"PROBLEM .*QUOREM_THREADS is 'many'; set it to", topics["settings"])
    assert re.match(r"PROBLEM .*chmod go-w", topics["cache"])


def test_doctor_tries_the_compiler_and_does_without_vulkan(cache, tmp_path):
    broken = tmp_path / "broken cc"
    broken.write_text("#!/bin/sh\necho 'cannot find as'\nexit 1\n")
    broken.chmod(0o700)
    cache.write_text("a file in the folder's place")
    status, topics = doctor(QUOREM_CC=str(broken), QUOREM_THREADS="1024", **NO_VULKAN)
    assert status == 1
    assert re.search(r"PROBLEM .*cannot find as.*Set QUOREM_CC", topics["devices"])
    assert re.search(r"note .*no Vulkan driver.*mesa-vulkan-drivers", topics["devices"])
    assert re.match(r"note .*lower QUOREM_THREADS", topics["threads"])
    assert re.match(r"PROBLEM .*nothing can be written", topics["cache"])


def test_a_bad_default_device_is_blamed_on_its_variable():
    run = run_python("-c", "import quorem as qm; qm.ones(1)", QUOREM_DEVICE="gpu")
    assert "QUOREM_DEVICE: there is no device named 'gpu'" in run.stderr


def test_the_cache_command_says_when_the_folder_is_not_used(cache, capsys):
    assert _cli.main(["cache"]) == 0
    assert not cache.exists()
    cache.mkdir()
    cache.chmod(0o777)
    assert _cli.main(["cache"]) == 0
    assert capsys.readouterr().out.count("chmod go-w") == 1


def test_a_program_says_once_that_its_kernels_are_not_kept(cache):
    cache.mkdir()
    cache.chmod(0o777)
    code = "import quorem as qm; print([(qm.arange(n) * 2).sum().item() for n in (3, 5)])"
    run = run_python("-c", code, QUOREM_CC="cc")
    assert run.stdout == "[6, 20]\n"
    assert run.stderr.count("kernels are not kept") == run.stderr.count("chmod go-w") == 1


def test_clearing_the_cache_removes_its_entries_alone(cache, capsys):
    def command(*arguments):
        assert _cli.main(["cache", *arguments]) == 0
        return capsys.readouterr().out

    assert command("clear").startswith("Removed 0 entries")
    assert not cache.exists()
    code = "import quorem as qm; (qm.arange(3) * 2).numpy()"
    assert run_python("-c", code, QUOREM_CC="cc").returncode == 0
    (entry,) = cache.rglob("*.so")
    others = [cache / "notes.txt", entry.with_name("mine.so")]
    for file in others:
        file.write_text("kept")
    assert command().startswith(f"{cache}: 1 entry")
    assert command("clear").startswith("Removed 1 entry")
    assert not entry.exists()
    assert all(file.read_text() == "kept" for file in others)


def leave(capsys, *arguments):
    with pytest.raises(SystemExit) as request:
        _cli.main(arguments)
    return request.value.code, "".join(capsys.readouterr())


def test_version_and_help(capsys):
    assert leave(capsys, "--version") == (0, f"quorem {qm.__version__}\n")
    status, overview = leave(capsys, "--help")
    assert status == 0
    for name in _cli._COMMANDS:
        assert re.search(rf"^ +{name} +\w", overview, re.MULTILINE)
        status, text = leave(capsys, name, "--help")
        assert (status, text.split()[:3]) == (0, ["usage:", "quorem", name])


@pytest.mark.parametrize("arguments", [[], ["docter"], ["cache", "purge"], ["doctor", "--fix"]])
def test_a_wrong_command_shows_the_usage(arguments, capsys):
    status, text = leave(capsys, *arguments)
    assert status == 2
    assert text.startswith("usage: quorem")
