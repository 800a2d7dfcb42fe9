"""The disk cache and the compiler, as whole processes meet them. See also toolchain_test.cc."""

import contextlib
import os
import platform
import resource
import shutil
import signal

import numpy as np
import pytest
from caps import capped, started
from compilers import Compiler
from counting import Counters, numbered

import quorem as qm


def compiler_runs(length=37, **settings):
    """Of a new process that computes rightly. This one has made no tensor."""
    child = os.fork()
    if child == 0:
        try:
            os.environ.update(settings)
            counters = Counters()
            assert (qm.asarray(numbered(length)) * 3).sum().item() == 3 * numbered(length).sum()
            os._exit(counters.compiler_runs)
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@capped()
def test_a_cache_heals_or_is_done_without(tmp_path):
    compiler = Compiler(tmp_path).use()
    assert [compiler_runs(), compiler_runs()] == [1, 0]
    (entry,) = compiler.entries()

    os.truncate(entry, entry.stat().st_size // 2)
    assert [compiler_runs(), compiler_runs()] == [1, 0]

    compiler.cache.chmod(0o777)
    assert compiler_runs() == 1
    compiler.cache.chmod(0o700)

    copy = shutil.copytree(compiler.cache, compiler.folder / "copy")
    assert compiler_runs(QUOREM_CACHE_DIR=str(copy)) == 0
    if platform.machine() == "x86_64":
        narrow = compiler_runs(QUOREM_CACHE_DIR=str(copy), QUOREM_CPU="sse2")
        assert narrow == (0 if "sse2" in qm.Device("cpu").description else 1)
    assert compiler.litter() == []


@capped()
def test_a_read_only_cache_is_read_and_other_folders_stand_in_for_tmpdir(tmp_path):
    compiler = Compiler(tmp_path).use()
    assert compiler_runs(TMPDIR=str(compiler.folder / "absent")) == 1
    for path in [compiler.cache, *compiler.cache.rglob("*")]:
        path.chmod(0o500)
    assert [compiler_runs(), compiler_runs(length=38)] == [0, 1]
    # Not even root can write here.
    assert compiler_runs(QUOREM_CACHE_DIR="/proc/quorem", TMPDIR="/proc") == 1

    full = compiler.folder / "cc on a full disk"
    full.write_text(
        '#!/bin/sh\ncase "$TMPDIR" in *"my tmp"*) rm -r "$TMPDIR"; exit 1;; esac\nexec cc "$@"\n'
    )
    full.chmod(0o700)
    assert compiler_runs(QUOREM_CC=str(full)) == 1


@capped()
def test_with_no_room_anywhere_the_error_says_so_and_the_process_carries_on(tmp_path):
    compiler = Compiler(tmp_path).use()
    y = qm.asarray(numbered(5)) * 2
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
    with pytest.raises(qm.CompileError, match=r"set TMPDIR(.|\n)*no room in .*my tmp"):
        y.realize()
    resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert y.tolist() == [2, 4, 6, 8, 10]
    assert compiler.litter() == []


@capped()
def test_kernels_outlive_a_cache_that_is_cut_or_cleared(tmp_path):
    compiler = Compiler(tmp_path).use()
    assert compiler_runs() == 1
    x = qm.asarray(numbered(37))
    counters = Counters()
    for damage in (lambda: None, lambda: os.truncate(compiler.entries()[0], 0)):
        damage()
        assert (x * 3).sum().item() == 3 * numbered(37).sum()
    shutil.rmtree(compiler.cache)
    assert (x * 3).sum().item() == 3 * numbered(37).sum()
    assert counters.compiler_runs == 0
    assert x.max().item() == 37
    assert len(compiler.entries()) == 1


@capped()
def test_the_next_compilation_removes_what_a_killed_process_left(tmp_path):
    compiler = Compiler(tmp_path).use()
    bystander = compiler.temporary / "quorem-compiling-notes"
    bystander.mkdir()
    compiler.hold()
    with started("import quorem as qm; (qm.arange(5) * 2).realize()") as process:
        (held,) = compiler.held()
        process.kill()
        process.wait()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(os.getpgid(held), signal.SIGKILL)
    compiler.release()
    assert len(compiler.litter()) == 2
    assert compiler_runs() == 1
    assert compiler.litter() == [bystander]


@capped()
def test_no_name_of_the_users_reaches_the_compiler(tmp_path):
    compiler = Compiler(tmp_path)
    copying = compiler.folder / "copying cc"
    copying.write_text('#!/bin/sh\necho "$@" | cat - "$TMPDIR"/*.c >> "$0.seen"\nexec cc "$@"\n')
    copying.chmod(0o700)
    os.environ.update(QUOREM_CC=str(copying), QUOREM_CACHE_DIR=str(compiler.cache))
    text = 'zebra */ "\n#error'
    path = compiler.folder / (text.replace("/", "") + ".safetensors")
    qm.save(path, {text: qm.asarray(numbered(3, 2))})

    scope = {}
    source = "def f(x, y): return x.named('zebra_a zebra_b').sum('zebra_a') + y.sum()"
    exec(compile(source, text, "exec"), scope)
    scope["f"].__name__ = scope["f"].__qualname__ = text
    for first, second in [("zebra", "zebraé"), ("int", "size0"), ("task", "v0")]:
        shapes = [(qm.Dim(first, 1, 9), 2), (qm.Dim(second, 1, 9),)]
        found = qm.jit(scope["f"], shapes=shapes)(qm.load(path)[text], qm.asarray(numbered(4)))
        np.testing.assert_array_equal(found, numbered(3, 2).sum(axis=0) + 10)
    seen = (compiler.folder / "copying cc.seen").read_text()
    assert "parameters" in seen
    assert "zebra" not in seen
