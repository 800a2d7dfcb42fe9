"""The page, in headless Chromium."""

import itertools
import json
import re
import shutil

import numpy as np
import pytest
from chains import PADDING, VERSION_1, numbered, planned, random_chain, stages_of
from playwright.sync_api import expect, sync_playwright

import quorem as qm
from quorem.viz._text import diff

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    program = next(found, None)
    assert program, "Chromium is missing; scripts/install-packages test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a trace, and afterwards checks that the page logged nothing and asked for nothing."""
    context = browser.new_context(viewport={"width": 1366, "height": 768}, offline=True)
    page = context.new_page()
    path = tmp_path / "trace.html"
    faults = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda sent: sent.url.startswith(path.as_uri()) or faults.append(sent.url))

    def show(document, fragment=""):
        path.write_text(document if isinstance(document, str) else document.html())
        page.goto(path.as_uri() + fragment)
        return page

    yield show
    context.close()
    assert faults == []


def marks(page, side):
    selector = {"before": "del", "after": "ins"}[side]
    return page.locator(f".detail > .sides >> nth=0 >> {selector}").all_text_contents()


def regrouped():
    array, x = numbered(2, 3, 4)
    with qm.viz.trace() as trace:
        view = x.permute(1, 0, 2).reshape(3, 8)
        view.realize()
    return array.transpose(1, 0, 2).reshape(3, 8), trace


def test_it_opens_on_a_map_whose_cells_read_what_numpy_reads(show):
    expected, trace = regrouped()
    page = show(trace)
    expect(page.locator(".answer")).to_contain_text("reads %0[")
    for cell in [(0, 0), (1, 5), (2, 7)]:
        source = [int(part) for part in np.unravel_index(expected[cell], (2, 3, 4))]
        page.hover(f'.result-grid [data-cell="{cell[0]},{cell[1]}"]')
        expect(page.locator(".answer")).to_have_text(f"reads %0{source}")
        expect(page.locator(".working b")).to_have_text([*map(str, source), str(expected[cell])])
        chosen = page.locator(".source-grid .chosen")
        expect(chosen).to_have_attribute("data-cell", ",".join(map(str, source)))

    page.click('.source-grid [data-cell="1,0,2"]')
    ((row, column),) = np.argwhere(expected == 14)
    expect(page.get_by_label("Coordinates")).to_have_value(f"{row}, {column}")
    page.locator(".result-grid").press("ArrowDown")
    expect(page.locator(".working b").last).to_have_text(str(expected[row + 1, column]))
    expect(page.locator(".movements .element").last).to_have_text("[i1 // 4, i0, i1 % 4]")
    page.click(".movements >> text=permute(1, 0, 2)")
    expect(page.locator(".grids h3").last).to_have_text("View (3, 2, 4)")


def test_stepping_through_a_diff_marks_the_changed_subexpression(show):
    page = show(regrouped()[1], "#tab=rewrites&step=0")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".detail h2")).to_have_text("reshape(3, 8)")
    assert (marks(page, "before"), marks(page, "after")) == (["i1"], ["i1 // 4", "i1 % 4"])
    expect(page.locator(".detail .facts")).to_contain_text("view = x.permute(1, 0, 2)")

    page.click(".steps >> text=split-loop")
    expect(page.locator(".facts + .sides del").first).to_have_text("for i1 in range(8)")
    page.keyboard.press("End")
    expect(page.locator(".detail h2")).to_have_text("constant-quotient")
    expect(page.locator(".detail .facts")).to_contain_text("k*c <= x < k*c + c")
    expect(page.locator(".detail .facts")).to_contain_text("0 <= i3 <= 3")
    expect(page.locator(".detail .facts")).to_contain_text("Z3 proved this step")
    expect(page.locator(".after .badge").first).to_have_text("−1")

    page.click(".steps >> text=flatten", modifiers=["Shift"])
    expect(page.locator(".before figcaption").first).to_contain_text("step 3")
    shown = page.locator(".detail").text_content()
    page.reload()
    expect(page.locator(".detail")).to_have_text(shown)
    page.go_back()
    expect(page.locator(".before figcaption").first).not_to_contain_text("step 3")


@pytest.mark.parametrize("side", ["page", "terminal"])
def test_marks_follow_structure_and_not_characters(show, tmp_path, side):
    cases = [
        ("a + 12*b + c", "c + a + 12*b", [], []),
        ("a - 1", "5 - b // 6", ["a - 1"], ["5 - b // 6"]),
        ("12*a + b", "13*a + b", ["12"], ["13"]),
        ("4*((a + 8*b) // 4) + c", "4*(a // 2) + c", ["(a + 8*b) // 4"], ["a // 2"]),
        ("(a + b + 3) % 7 - c", "(b + a) % 7 + c", ["3", "c"], ["c"]),
        ("1 <= a < 5 and b % 2 == 0", "b % 2 == 0 and 1 <= a < 4", ["5"], ["4"]),
        ("min(größe, a) - 1", "min(größe, b) - 1", ["a"], ["b"]),
        ("𝑛 + 2*min - or", "𝑛 + 3*min - or", ["2"], ["3"]),
        ("(_0 := a // 2) + 3*_0", "(_0 := a // 4) + 3*_0", ["2"], ["4"]),
        ("a - (b + c) >= 2", "a - (b + d) >= 2", ["c"], ["d"]),
        ("-a + b", "b - a", ["-a"], ["a"]),
        ("a + $", "a + b", ["a + $"], ["a + b"]),
    ]
    if side == "terminal":
        for before, after, *expected in cases:
            sides = diff([before], [after])
            found = [[each.text[slice(*mark)] for mark in each.marks] for (each,) in sides]
            assert found == expected
        return
    records = json.loads(regrouped()[1].json())
    load = records["plans"][0]["stages"][0]["loads"][0]
    texts = [text for case in cases for text in case[:2]]
    load["steps"] = [load["steps"][0] | {"coordinates": [text]} for text in texts]
    (tmp_path / "cases.json").write_text(json.dumps(records))
    page = show(qm.viz.load(tmp_path / "cases.json"), "#tab=rewrites")
    for number, (_, _, *expected) in enumerate(cases):
        page.locator(".step").nth(2 * number + 1).click()
        assert [marks(page, "before"), marks(page, "after")] == expected


# Visits every tab and every step of each kernel. In one call, since each call is slow.
WALK = """(count) => Array.from({length: count}, (_, kernel) => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const press = (key) =>
    document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
  all('.sidebar a')[kernel].click();
  ['1', '4', '5', '2'].forEach(press);
  const cells = all('.result-grid .cell').map(
    (cell) => [cell.dataset.cell, cell.dataset.address, cell.matches('.padding')]);
  ['3', 'Home'].forEach(press);
  const steps = all('.step').slice(1).map(() => {
    press('ArrowRight');
    return ['del', 'ins'].map((tag) => all(tag, all('.sides')[0]).map((mark) => mark.textContent));
  });
  return {cells, steps};
})"""


def terminal_marks(before, after):
    coordinates = diff(before["coordinates"], after["coordinates"])
    valid = diff([before["valid"]], [after["valid"]])
    sides = [[*coordinates[side], *valid[side]] for side in (0, 1)]
    return [[each.text[slice(*mark)] for each in side for mark in each.marks] for side in sides]


def test_random_chains_match_numpy_and_the_terminal(show):
    chains = [random_chain(seed) for seed in range(100, 112)]
    chains = [(array, tensor) for array, tensor in chains if array.max() != PADDING]
    trace = planned(*(tensor * 3 for _, tensor in chains))
    walked = show(trace).evaluate(WALK, len(chains))
    for (array, _), stage, seen in zip(chains, stages_of(trace), walked, strict=True):
        assert seen["cells"]
        for cell, address, is_padding in seen["cells"]:
            found = PADDING if is_padding else int(address)
            assert found == array[tuple(map(int, cell.split(",")))]
        pairs = itertools.pairwise(stage["loads"][0]["steps"])
        assert seen["steps"] == [terminal_marks(*pair) for pair in pairs]


# Shift-clicks each step that is not after the chosen one.
COMPARE_ALL = """(count) => Array.from({length: count}, (_, step) =>
  Array.from({length: step + 1}, (_, against) => {
    const item = (number) => document.querySelectorAll('.step')[number];
    item(step).click();
    item(against).dispatchEvent(new MouseEvent('click', {shiftKey: true, cancelable: true}));
    const sides = document.querySelector('.sides');
    return ['del', 'ins'].map((tag) => [...sides.querySelectorAll(tag)].map((x) => x.textContent));
  }))"""


def test_any_two_steps_can_be_compared(show):
    trace = regrouped()[1]
    steps = stages_of(trace)[0]["loads"][0]["steps"]
    seen = show(trace, "#tab=rewrites").evaluate(COMPARE_ALL, len(steps))
    assert len(steps) > 5
    assert seen == [
        [terminal_marks(before, after) for before in steps[: number + 1]]
        for number, after in enumerate(steps)
    ]


def test_a_trace_that_an_earlier_release_saved_opens(show):
    trace = qm.viz.load(VERSION_1)
    page = show(trace)
    padded = np.pad(regrouped()[0], [(1, 0), (0, 0)], constant_values=PADDING)
    arrays = [padded, np.flip(numbered(3, 5)[0].T, 0)]
    for array, stage, seen in zip(arrays, stages_of(trace), page.evaluate(WALK, 2), strict=True):
        found = [
            PADDING if is_padding else int(address) for _, address, is_padding in seen["cells"]
        ]
        assert found == list(array.flat)
        pairs = itertools.pairwise(stage["loads"][0]["steps"])
        assert seen["steps"] == [terminal_marks(*pair) for pair in pairs]
    page.click(".tabs >> text=Map")
    page.get_by_label("Coordinates").fill("1, 2")
    expect(page.locator(".working code").last).to_have_text(
        "𝑛*i1 + 𝑛 - i0 - 1 → 5*2 + 5 - 1 - 1 → 13"
    )


def test_a_large_view_is_sliced_and_tells_padding_from_broadcast(show):
    array, x = numbered(5, 1, 40, 3, 50)
    widths = [(0, 0), (0, 0), (0, 0), (1, 0), (0, 0)]
    view = x.expand(5, 4, 40, 3, 50).permute(0, 2, 3, 4, 1).pad(widths)
    expected = np.broadcast_to(array, (5, 4, 40, 3, 50)).transpose(0, 2, 3, 4, 1)
    page = show(planned(view))
    assert page.locator(".result-grid .cell").count() <= 320
    expect(page.locator('.result-grid [data-cell="0,0,0,0,2"]')).to_have_class("cell padding")
    expect(page.locator('.result-grid [data-cell="0,0,0,1,2"]')).to_contain_class("repeat")
    expect(page.locator('.result-grid [data-cell="0,0,0,1,0"]')).not_to_contain_class("repeat")

    box = page.get_by_label("Coordinates")
    box.fill("4, 37, 2, 50, 3")
    expect(page.locator(".answer")).to_have_text("reads %0[4, 0, 37, 2, 49]")
    chosen = page.locator(".source-grid .chosen")
    expect(chosen).to_have_attribute("data-address", str(expected[4, 37, 2, 49, 3]))
    page.get_by_label("i1", exact=True).fill("11")
    expect(chosen).to_have_attribute("data-address", str(expected[4, 11, 2, 49, 3]))
    box.fill("4 37 2 0 3")
    expect(page.locator(".answer")).to_have_text("is padding")
    box.fill("5, 0, 0, 0, 0")
    expect(page.locator(".answer")).to_have_text("is no cell of the shape (5, 40, 3, 51, 4)")


def test_search_the_rule_filter_the_code_and_the_themes(show):
    page = show(regrouped()[1])
    page.get_by_label("Rule").select_option("constant-quotient")
    page.click(".sidebar a")
    expect(page.locator(".detail h2")).to_have_text("constant-quotient")
    page.get_by_label("Rule").select_option("")
    page.get_by_label("Search").fill("I1//4")
    page.locator(".sidebar a").first.click()
    expect(page.locator(".detail h2")).to_have_text("reshape(3, 8)")
    page.get_by_label("Search").fill("no such thing")
    expect(page.locator(".sidebar")).to_have_text("Nothing matches.")

    page.click(".tabs >> text=Code")
    expect(page.locator(".listing .keyword", has_text="for").first).to_be_visible()
    expect(page.locator(".figures")).to_contain_text("GB/s")
    page.click(".tabs >> text=Graph")
    expect(page.locator(".reasons")).to_contain_text("It is a result of the plan.")

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.click(".theme")
    assert page.evaluate(background) != light

    page.set_viewport_size({"width": 390, "height": 800})
    for tab in page.locator(".tabs a").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_markup_in_a_path_or_a_line_stays_text(show, tmp_path):
    script = tmp_path / "<" / "script><b id=planted>'\"&amp;.py"
    script.parent.mkdir()
    script.write_text("qm.plan(x.T.flip(0, 1))  # </script><!--<b id=planted>")
    with qm.viz.trace() as trace:
        exec(compile(script.read_text(), script, "exec"), {"qm": qm, "x": numbered(2, 3)[1]})
    page = show(trace, "#tab=graph&kernel=99&load=<b>")
    expect(page.locator(".title .source")).to_have_text(f"{script.name}:1{script.read_text()}")
    assert page.locator("#planted").count() == 0

    notebook = show(f"<!doctype html>{trace._repr_html_()}")
    notebook.reload()
    frame = notebook.frame_locator("iframe")
    frame.locator(".tabs >> text=Rewrites").click()
    expect(frame.locator(".detail")).to_contain_text("</script><!--<b id=planted>")
    assert notebook.locator("#planted").count() == 0


def test_a_map_owns_up_to_a_gather_and_a_concatenation(show):
    _, x = numbered(4, 3)
    trace = planned(x[qm.asarray([1, 0])].T + 1, qm.concat([x, x.flip(0)]))
    page = show(trace, "#kernel=0&tab=map&load=0")
    expect(page.locator(".summary")).to_contain_text("The map stops at a gather")
    page.locator(".sidebar a").last.click()
    page.locator(".chip").first.click()
    page.get_by_label("Coordinates").fill("7, 0")
    expect(page.locator(".answer")).to_contain_text("another part of the concat")


def test_an_empty_trace_and_a_cut_one_say_so(show):
    expect(show(planned()).locator("main")).to_contain_text("Nothing was computed")
    _, x = numbered(2, 3)
    page = show(planned(x.T, x.flip(0), max_kernels=1))
    expect(page.get_by_role("status").first).to_contain_text("cut at 1 kernels")


def test_a_trace_of_many_kernels_opens_on_its_profile(show):
    def loss(w, x):
        for number in range(3):
            with qm.named_scope(f"layers/<b id=planted>{number}"):
                x = qm.nn.softmax(x @ w, -1)
        return x[0].sum()

    ones = qm.asarray(np.ones((40, 40), np.float32))
    with qm.viz.trace() as trace:
        qm.jit(qm.grad(loss))(ones, ones)
    times = {
        " + ".join(kernel["name"] for kernel in stage["kernels"]): sum(
            kernel["total_seconds"] for kernel in stage["kernels"]
        )
        for stage in stages_of(trace)
        if stage["kernels"]
    }
    ranked = sorted(times, key=times.get, reverse=True)
    page = show(trace)
    expect(page.locator("a.rank .cut-off > b")).to_have_text(ranked)
    expect(page.locator(".figures")).to_contain_text("GFLOP/s at peak")
    page.locator("a.rank").first.click()
    expect(page.locator("h1")).to_contain_text(ranked[0])
    expect(page.locator(".figures")).to_contain_text(re.compile("of (bandwidth|arithmetic)"))

    page.keyboard.press("p")
    page.click(".tabs >> text=Lines")
    expect(page.locator(".ranking")).to_contain_text("x = qm.nn.softmax(x @ w, -1)")
    page.click(".tabs >> text=Scopes")
    assert page.evaluate("document.activeElement.tagName") == "BODY"
    page.reload()
    expect(page.locator(".ranking")).to_contain_text("<b id=planted>2")
    page.locator(".rank", has_text="layers").get_by_label("Close").click()
    expect(page.locator(".ranking")).not_to_contain_text("planted")
    page.get_by_label("Search").fill("planted>1")
    page.locator(".sidebar a").first.click()
    expect(page.locator(".card[aria-current]")).to_contain_text("layers/<b id=planted>1")
    assert page.locator("#planted").count() == 0

    page.set_viewport_size({"width": 390, "height": 800})
    page.click(".to-profile")
    for tab in page.locator(".tabs a").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
