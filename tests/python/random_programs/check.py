"""Runs programs in Quorem, many in one plan, and shrinks those that differ from NumPy."""

import itertools

import numpy as np

import quorem as qm
from quorem import _core
from random_programs.generator import generate
from random_programs.program import data, evaluate

#: Starting the C compiler costs more than a small kernel does.
PROGRAMS_IN_A_PLAN = 25


def check_seeds(seeds, interpret=False):
    """Yields a report for each program that is wrong."""
    waiting = {}
    for program in map(generate, seeds):
        batch = waiting.setdefault(program.lengths, [])
        batch.append(program)
        if len(batch) == PROGRAMS_IN_A_PLAN:
            yield from _check_batch(waiting.pop(program.lengths), interpret)
    for batch in waiting.values():
        yield from _check_batch(batch, interpret)


def _check_batch(programs, interpret):
    fault = _find_fault([(program, program.outputs) for program in programs], interpret)
    if fault is None:
        return
    reports = [report for program in programs if (report := _shrink(program, interpret))]
    yield from reports or [f"seeds {[program.seed for program in programs]} together: {fault}"]


def _shrink(program, interpret):
    if _find_fault([(program, program.outputs)], interpret) is None:
        return None
    for outputs in [
        *([variable] for variable in program.needed_by(program.outputs)),
        program.outputs,
    ]:
        if fault := _find_fault([(program, outputs)], interpret):
            return f"seed {program.seed}: {fault}\n{program.text(outputs)}"
    return f"seed {program.seed}: wrong only sometimes\n{program.text(program.outputs)}"


def build(cases, n, inputs):
    """Only the outputs stay alive, so that assignments may write over their inputs."""
    results = []
    for program, outputs in cases:
        tensors = {"data": lambda *_: next(inputs)}
        for variable in program.needed_by(outputs):
            tensors[variable.name] = evaluate(variable.text, qm, n, tensors)
        results += [tensors[output.name] for output in outputs]
    return results


def sources_of(cases):
    """The variables that are inputs, in the order in which `build` takes them."""
    return [
        variable
        for program, outputs in cases
        for variable in program.needed_by(outputs)
        if variable.text.startswith(data.__name__)
    ]


def _run(cases, interpret):
    """Yields the results for each length of the Dim."""
    sources = sources_of(cases)

    def inputs(world):
        return (qm.asarray(source.estimates[world].value) for source in sources)

    dim, lengths = cases[0][0].dim, cases[0][0].lengths
    if dim and not interpret:
        shapes = [(dim,), *(source.shape for source in sources)]
        jitted = qm.jit(lambda _, *tensors: build(cases, dim, iter(tensors)), shapes=shapes)
        for world, n in enumerate(lengths):
            yield jitted(qm.asarray(np.zeros(n)), *inputs(world))
        return
    for world, n in enumerate(lengths or [None]):
        results = build(cases, n, inputs(world))
        if interpret:
            yield [_core._interpret(result) for result in results]
        else:
            qm.realize(*results)
            yield results


def _find_fault(cases, interpret):
    outputs = list(itertools.chain.from_iterable(outputs for _, outputs in cases))
    try:
        for world, results in enumerate(_run(cases, interpret)):
            for output, result in zip(outputs, results, strict=True):
                if difference := compare(result.numpy(), output.estimates[world]):
                    return f"{output} {difference}"
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:600]}"
    return None


def compare(found, estimate):
    value, error = estimate
    if (found.shape, found.dtype) != (value.shape, value.dtype):
        return f"is {found.dtype}{found.shape}, not {value.dtype}{value.shape}"
    is_right = found == value
    if value.dtype.kind == "f":
        is_right |= np.abs(found.astype(np.float64) - value) <= error
    if is_right.all():
        return None
    cell = tuple(np.argwhere(~is_right)[0].tolist())
    return (
        f"of shape {value.shape} is wrong in {np.sum(~is_right)} cells; at {cell} it is "
        f"{found[cell]}, not {value[cell]} ± {error[cell]:.2g}"
    )
