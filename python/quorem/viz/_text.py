"""A trace as text for a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from quorem import _core
from quorem.viz._wording import Record, aligned, counted, operation, place, printable, stage_name

# Yellow and blue, unlike red and green, stay apart for colour-blind readers.
_OLD, _NEW, _BOLD, _FAINT = "1;33", "1;34", "1", "2"

_PROOFS = {"proven": "proven by Z3", "refuted": "FOUND WRONG by Z3"}
_STORAGES = {
    "buffer": "gets a buffer.",
    "scratch": "is kept in scratch, a tile at a time.",
    "shared": "is the same memory as its source, so nothing runs.",
}


@dataclass
class Marked:
    text: str
    marks: list[tuple[int, int]] = field(default_factory=list)


def diff(before: list[str], after: list[str]) -> tuple[list[Marked], list[Marked]]:
    old, new = _core._diff_expressions(before, after)
    return list(map(Marked, before, old)), list(map(Marked, after, new))


def _joined(*parts: Marked | str) -> Marked:
    joined = Marked("")
    for part in parts:
        marked = Marked(part) if isinstance(part, str) else part
        shift = len(joined.text)
        joined.marks += [(start + shift, end + shift) for start, end in marked.marks]
        joined.text += marked.text
    return joined


def _access(tensor: str, coordinates: list[Marked], valid: Marked) -> Marked:
    separated = [part for coordinate in coordinates for part in (", ", coordinate)][1:]
    return _joined(
        f"{tensor}[", *separated, "]", *(() if valid.text == "True" else (" if ", valid))
    )


def _shape(sizes: list[str]) -> str:
    return f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"


def _speed(plan: Record, stage: Record) -> str:
    seconds = sum(kernel["seconds"] or 0 for kernel in stage["kernels"])
    if not seconds:
        return ""
    figures = [f"{seconds * 1e6:,.1f} µs"]
    if stage["bytes"]:
        figures.append(f"{stage['bytes'] / seconds / 1e9:.3g} GB/s")
    if stage["flops"]:
        figures.append(f"{stage['flops'] / seconds / 1e9:.3g} GFLOP/s")
    return f"{', '.join(figures)} (best of {counted(plan['runs'], 'run')})"


class _Writer:
    def __init__(self, trace: Record, color: bool) -> None:
        self._trace = trace
        self._rules = {rule["name"]: rule for rule in trace["rules"]}
        self._color = color

    def _paint(self, text: str, style: str = "") -> str:
        return (
            f"\x1b[{style}m{printable(text)}\x1b[0m" if self._color and style else printable(text)
        )

    def _line(self, depth: int, text: str, style: str = "", note: str = "") -> str:
        ending = f"  {self._paint(note, _FAINT)}" if note else ""
        return "  " * depth + self._paint(text, style) + ending

    def _place(self, number: int | None) -> str:
        return place(self._trace, number)

    def _origin(self, number: int | None) -> str:
        if number is None:
            return ""
        origin = self._trace["origins"][number]
        return f"{operation(origin)}  {origin['scope']}"

    def _side(self, depth: int, side: int, marked: Marked) -> Iterator[str]:
        """Without colour, a line of carets shows the marks."""
        sign, style = (("-", _OLD), ("+", _NEW))[side]
        text, carets, done = "", "", 0
        for start, end in marked.marks:
            text += self._paint(marked.text[done:start]) + self._paint(
                marked.text[start:end], style
            )
            carets += " " * (start - done) + "^" * (end - start)
            done = end
        yield self._line(depth, sign, style) + f" {text}{self._paint(marked.text[done:])}"
        if carets and not self._color:
            yield self._line(depth + 1, carets)

    def _rewrite(self, name: str, rewrite: Record) -> Iterator[str]:
        facts = []
        if rule := self._rules.get(name):
            guard = "" if rule["guard"] == "True" else f"  if {rule['guard']}"
            facts.append(["rule", f"{rule['before']} -> {rule['after']}{guard}"])
        bounds = [
            " <= ".join(str(part) for part in parts if part is not None)
            for parts in ((b["lower"], b["expression"], b["upper"]) for b in rewrite["bounds"])
        ]
        facts += [
            ["with", ", ".join(f"{letter} = {value}" for letter, value in rewrite["bindings"])],
            ["bounds", ", ".join(bounds)],
            ["given", "" if rewrite["facts"] == "True" else rewrite["facts"]],
            ["proof", _PROOFS.get(rewrite["proof"], "of the rule only; see `quorem verify`")],
        ]
        for row in aligned([fact for fact in facts if fact[1]]):
            yield self._line(4, row, _FAINT)

    def _step(self, number: int, before: Record, after: Record) -> Iterator[str]:
        changes = [
            f"{after['divisions'] - before['divisions']:+} div",
            f"{after['operators'] - before['operators']:+} op",
            self._place(after["line"]),
        ]
        note = "  ".join(change for change in changes if change and not change.startswith("+0 "))
        yield self._line(2, f"{number}. {after['name']}", _BOLD, note)
        coordinates = diff(before["coordinates"], after["coordinates"])
        valid = diff([before["valid"]], [after["valid"]])
        for side, step in enumerate((before, after)):
            yield from self._side(3, side, _access(step["tensor"], coordinates[side], *valid[side]))
        if after["rewrite"]:
            yield from self._rewrite(after["name"], after["rewrite"])

    def _load(self, load: Record) -> Iterator[str]:
        yield ""
        loops = ", ".join(f"{name} < {extent}" for name, extent in load["loops"])
        yield self._line(1, f"load of {load['source']}", _BOLD, loops)
        rows = [
            [
                view["operation"] if number else "in memory",
                _shape(view["shape"]),
                (f"[{', '.join(view['coordinates'])}] at " if view.get("coordinates") else "")
                + view["address"]
                + ("" if view["valid"] == "True" else f" if {view['valid']}"),
            ]
            for number, view in enumerate(load["views"])
        ]
        yield from (self._line(2, row) for row in aligned(rows))
        steps = load["steps"]
        for number in range(1, len(steps)):
            yield from self._step(number, steps[number - 1], steps[number])
        for division in load["divisions"]:
            origin = steps[division["step"]]
            text = f"left: {division['expression']}, from step {division['step']}, {origin['name']}"
            yield self._line(2, text, note=self._place(origin["line"]))

    def _loop_step(self, step: Record) -> Iterator[str]:
        yield ""
        note = ", ".join(f"{name} = {value}" for name, value in step["substitution"])
        yield self._line(1, step["name"], _BOLD, note)
        nests = step["before"], step["after"]
        addresses = diff(*([each["address"] for each in nest["accesses"]] for nest in nests))
        valid = diff(*([each["valid"] for each in nest["accesses"]] for nest in nests))
        guard = diff([nests[0]["guard"]], [nests[1]["guard"]])
        for side, nest in enumerate(nests):
            parts: list[Marked | str] = []
            for name, extent in nest["loops"]:
                stays = any(name == other for other, _ in nests[1 - side]["loops"])
                loop = f"{name} < {extent}"
                parts += ["for ", Marked(loop, [] if stays else [(0, len(loop))]), ": "]
            if nest["guard"] != "True":
                parts += ["if ", *guard[side], ": "]
            for address, condition in zip(addresses[side], valid[side], strict=True):
                parts += [_access("", [address], condition), ", "]
            yield from self._side(2, side, _joined(*parts[:-1]))

    def _stage(self, plan: Record, stage: Record) -> Iterator[str]:
        yield self._line(0, stage_name(stage), _BOLD, _speed(plan, stage))
        rows = [
            [
                node["name"],
                "load"
                if node["storage"] == "loaded"
                else f"{node['operation']} {', '.join(node['operands'])}",
                f"{node['dtype']}[{node['roles'] or ', '.join(node['shape'])}]",
                self._place(node["line"]),
                self._origin(node.get("origin")),
            ]
            for node in stage["nodes"]
        ]
        yield from (self._line(1, row) for row in aligned(rows))
        for node in stage["nodes"]:
            if storage := _STORAGES.get(node["storage"]):
                yield self._line(1, f"{node['name']} {storage} {node['reason']}", _FAINT)
        for load in stage["loads"]:
            yield from self._load(load)
        for step in stage["loop_steps"]:
            yield from self._loop_step(step)

    def lines(self) -> Iterator[str]:
        for number, plan in enumerate(self._trace["plans"]):
            sizes = "".join(f", {size['name']} = {size['value']}" for size in plan["sizes"])
            title = f"== plan {number}: {plan['device']}, {counted(plan['runs'], 'run')}{sizes}"
            yield self._line(0, ", ".join(filter(None, [title, plan.get("place")])), _BOLD)
            for stage in plan["stages"]:
                yield from self._stage(plan, stage)
                yield ""
        if not self._trace["plans"]:
            yield "Nothing was computed during this trace."
        yield from (self._line(0, sentence, _OLD) for sentence in self._trace["cuts"])


def render(trace: Record, color: bool) -> str:
    return "\n".join(_Writer(trace, color).lines()).rstrip() + "\n"
