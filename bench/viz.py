"""Measures what tracing and `debug_nans` cost, and how fast a large page opens."""

import argparse
import shutil
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import quorem as qm

KERNELS = 500
RUNS = 5
IMAGES = Path(__file__).parents[1] / "docs" / "images"

Weights = dict[str, qm.Tensor]


def block(weights: Weights, x: qm.Tensor) -> qm.Tensor:
    with qm.named_scope("attention"):
        heads = (qm.nn.rms_norm(x, 256) @ weights["qkv"]).reshape(4, 128, 3, 4, 64)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        mixed = qm.nn.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + mixed.permute(0, 2, 1, 3).reshape(x.shape) @ weights["out"]
    with qm.named_scope("mlp"):
        hidden = qm.nn.gelu(qm.nn.rms_norm(x, 256) @ weights["up"])
        return x + hidden @ weights["down"]


def transformer_loss(layers: list[Weights], x: qm.Tensor) -> qm.Tensor:
    for number, weights in enumerate(layers):
        with qm.named_scope(f"layers/{number}"):
            x = block(weights, x)
    return (x * x).mean()


def training_step() -> tuple[Callable[..., object], tuple[list[Weights], qm.Tensor]]:
    """The gradient of a small transformer, jitted and run once, and its arguments."""
    random = np.random.default_rng(0)

    def normal(*shape: int) -> qm.Tensor:
        return qm.asarray(random.standard_normal(shape, np.float32) / 32).copy().realize()

    shapes = {"qkv": (256, 768), "out": (256, 256), "up": (256, 1024), "down": (1024, 256)}
    layers = [{name: normal(*shape) for name, shape in shapes.items()} for _ in range(2)]
    step, arguments = qm.jit(qm.grad(transformer_loss)), (layers, normal(4, 128, 256))
    step(*arguments)
    return step, arguments


def print_checking_time() -> None:
    step, arguments = training_step()
    off = min(timeit.repeat(lambda: step(*arguments), number=1, repeat=RUNS))
    with qm.debug_nans():
        first, *later = timeit.repeat(lambda: step(*arguments), number=1, repeat=RUNS)
    print(
        f"a training step: {1e3 * off:.0f} ms; under debug_nans {1e3 * min(later):.0f} ms, ", end=""
    )
    print(f"and {1e3 * first:.0f} ms the first time")


def print_overheads() -> None:
    x = qm.asarray(np.ones((4, 4), np.float32))
    jitted = qm.jit(lambda x: x.T + x)
    calls = {"a jitted call": lambda: jitted(x), "building a node": lambda: -x}
    for name, call in calls.items():
        off = min(timeit.repeat(call, number=1000, repeat=50))
        with qm.viz.trace():
            on = min(timeit.repeat(call, number=1000, repeat=50))
        print(f"{name}: {1e3 * off:.2f} µs with no trace, {1e3 * on:.2f} µs in one")


def print_opening_time(browser: Browser, path: Path) -> None:
    x = qm.asarray(np.ones((24, 20, 18), np.float32))
    with qm.viz.trace() as trace:
        for number in range(KERNELS):
            shape = [(20, 18, 24), (12, 45, 16), (36, 10, 24), (8, 27, 40)][number % 4]
            x = (x.permute(1, 0, 2).reshape(shape).flip(number % 3) * 2.0).contiguous()
        assert len(qm.plan(x).kernels) == KERNELS
    start = time.perf_counter()
    trace.save(path)
    print(f"{KERNELS} kernels: {path.stat().st_size / 1e6:.1f} MB, written in ", end="")
    print(f"{time.perf_counter() - start:.1f} s, ", end="")
    seconds, processor_seconds = [], []
    for _ in range(3):
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".result-grid .chosen")
        seconds.append(time.perf_counter() - start)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        metrics = session.send("Performance.getMetrics")["metrics"]
        processor_seconds += [each["value"] for each in metrics if each["name"] == "ProcessTime"]
        page.close()
    print(f"opened in {statistics.median(seconds):.2f} s, ", end="")
    print(f"using {statistics.median(processor_seconds):.2f} s of the renderer's processor time")


def take_pictures(browser: Browser, path: Path) -> None:
    with qm.viz.trace() as trace:
        x = qm.asarray(np.arange(48, dtype=np.float32).reshape(2, 4, 6))
        rows = x.permute(1, 0, 2).reshape(4, 12)
        padded = rows.flip(1).pad([(1, 0), (0, 2)])
        (padded * 2.0).realize()
        images = qm.asarray(np.ones((8, 16, 32, 32), np.float32))
        weights = qm.asarray(np.ones((64, 16, 3, 3), np.float32))
        features = qm.nn.relu(qm.nn.conv2d(images, weights, padding=1))
        heads = features.reshape(8, 2, 32, 1024).transpose(2, 3)
        qm.nn.scaled_dot_product_attention(heads, heads, heads).realize()
    trace.save(path)
    IMAGES.mkdir(exist_ok=True)
    for name, is_dark in [("map", False), ("rewrites", True)]:
        page = browser.new_page(
            viewport={"width": 1280, "height": 800}, color_scheme="dark" if is_dark else "light"
        )
        page.goto(f"{path.as_uri()}#kernel=0&tab={name}")
        page.screenshot(path=IMAGES / f"{name}.png")
    step, arguments = training_step()
    with qm.viz.trace() as trace:
        for _ in range(RUNS):
            step(*arguments)
    trace.save(path)
    page = browser.new_page(viewport={"width": 1280, "height": 640})
    page.goto(path.as_uri())
    page.screenshot(path=IMAGES / "profile.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", action="store_true", help="take the page's pictures instead")
    options = parser.parse_args()
    if not options.pictures:
        print_overheads()
        print_checking_time()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        job = take_pictures if options.pictures else print_opening_time
        job(browser, Path(folder) / "trace.html")


if __name__ == "__main__":
    main()
