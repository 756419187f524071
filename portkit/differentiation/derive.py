"""From a program to the source of its backward."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from portkit.differentiation import terms
from portkit.differentiation.grids import GridWriter
from portkit.differentiation.grouping import Grid, Step, group
from portkit.differentiation.lifting import Lifted, lift
from portkit.differentiation.parameters import HELPERS, Names
from portkit.differentiation.reverse import gradients_of
from portkit.differentiation.storing import Storer
from portkit.differentiation.tensors import Computed, NotDerivable, Recurrence, Scattered, computed
from portkit.differentiation.terms import Tensor, Term
from portkit.ir import nodes as ir
from portkit.ir.formulas import Formula, Name, names_in

IMPORTS = "import math\n\nimport portkit as pk\nfrom portkit import Tensor\n\n\n"


@dataclass(frozen=True)
class Derivation:
    """A spec that takes the gradient of each written float tensor, and then the inputs that it `keeps`."""

    name: str
    source: str
    keeps: tuple[str, ...]
    # The inputs whose gradients it writes.
    gives: tuple[str, ...]
    # Each of its scalars is the forward's of that name, or the length of an input's axis.
    scalars: Mapping[str, str | tuple[str, int]]


def float_inputs(program: ir.Program) -> tuple[str, ...]:
    """An optional one that is absent has the shape 0."""
    inputs = (one for one in program.tensors if one.role in ("input", "inplace"))
    return tuple(one.name for one in inputs if one.dtype.is_float and 0 not in one.shape)


def derive(program: ir.Program, wanted: Collection[str], name: str) -> Derivation:
    """Raises NotDerivable, with the line that stands in the way if there is one."""
    with terms.fresh_terms():
        try:
            return _derive(program, tuple(one for one in float_inputs(program) if one in wanted), name)
        except RecursionError:
            raise NotDerivable("it nests too deeply", "write a long chain of steps as a `range` loop") from None


def _shape(tensor: ir.Tensor) -> tuple[Term, ...]:
    return tuple(terms.index(terms.host(size)).extent for size in tensor.shape)


def _derive(program: ir.Program, wanted: tuple[str, ...], name: str) -> Derivation:
    lifted = lift(program)
    written = [one for one in program.tensors if one.role in ("inplace", "output") and one.dtype.is_float]
    incoming = {
        one.name: Tensor(f"d{one.name}" + "_after" * (one.role == "inplace"), one.dtype, _shape(one)) for one in written
    }
    gradients = gradients_of(lifted, incoming, wanted)

    storer, results = Storer(lifted, [_shape(tensor) for tensor in program.tensors]), dict[str, Tensor]()
    # The widest come first, as the others are mostly sums of what those compute.
    for key, gradient in sorted(gradients.items(), key=lambda item: -len(item[1].shape)):
        body = storer.root(terms.convert(gradient.body, lifted.before[key].dtype), gradient.indices)
        results[key] = _written_directly(computed(gradient.name, gradient.indices, body), results.values())
    steps = group(list(results.values()))
    spec = _Spec(program, lifted, steps, list(incoming.values()), [results[key] for key in wanted], storer.assumptions)
    return Derivation(name, spec.source(name), tuple(one.name for one in spec.kept), wanted, spec.scalars)


def _written_directly(result: Computed, others: Collection[Tensor]) -> Tensor:
    """A gradient that is just a scatter's sums needs no copy."""
    body = result.body
    is_copy = body.kind == "load" and body.operands == result.indices and body.detail.shape == result.shape
    if is_copy and isinstance(body.detail, Scattered) and body.detail not in others:
        body.detail.name = result.name
        return body.detail
    return result


def _parts(step: Step) -> Sequence[Term]:
    return [*step.bodies, *(x for one in step.written for x in one.indices)] if isinstance(step, Grid) else step.parts()


def _tensors(step: Step) -> Sequence[Tensor]:
    if isinstance(step, Recurrence):
        return [one for variable in step.variables for one in (variable.history, variable.last)]
    return step.written if isinstance(step, Grid) else [step]


class _Spec:
    def __init__(
        self,
        program: ir.Program,
        lifted: Lifted,
        steps: Sequence[Step],
        incoming: Sequence[Tensor],
        results: Sequence[Tensor],
        assumptions: Sequence[Formula],
    ) -> None:
        self.program, self.lifted, self.incoming, self.results = program, lifted, incoming, results
        self.assumptions = [one for one in dict.fromkeys(assumptions) if one is not True]
        self.needed, self.steps = set(results), list[Step]()
        for step in reversed(steps):
            if not self.needed.isdisjoint(_tensors(step)):
                self.steps.insert(0, step)
                self.needed |= {load.detail for load in terms.loads_in(*_parts(step))}
                if isinstance(step, Recurrence):
                    self.needed |= {variable.history for variable in step.variables}
        self.scratch = [x for step in self.steps for x in _tensors(step) if x in self.needed and x not in results]
        self.names = Names()
        self.find_parameters()

    def find_parameters(self) -> None:
        inputs = list(self.lifted.before.values())
        sizes = [size for tensor in (*self.incoming, *self.results, *self.scratch) for size in tensor.shape]
        parts = terms.parts_of(*sizes, *(part for step in self.steps for part in _parts(step)))
        formulas = [*(part.detail for part in parts if part.kind == "host"), *self.assumptions]
        self.used = {name for formula in formulas for name in names_in(formula)}
        self.kept = [tensor for tensor in inputs if tensor in self.needed]
        given = dict(self.program.scalars)
        # A size that no other input gives is passed as a number, which keeps no tensor alive.
        lengths = {x.detail: (t.name, dim) for t in reversed(inputs) for dim, x in enumerate(t.shape)}
        for name in sorted(self.used - given.keys()):
            if Name(name) not in lengths:
                self.kept += [
                    t for t in inputs if t not in self.kept and any(name in names_in(x.detail) for x in t.shape)
                ]
        self.kept.sort(key=inputs.index)
        passed = [size.detail for tensor in (*self.incoming, *self.kept) for size in tensor.shape]
        mentioned = self.used | {name for size in passed for name in names_in(size)}
        self.given: dict[str, str | tuple[str, int]] = {name: name for name in given if name in mentioned}
        for name in self.program.sizes:
            if name in mentioned and Name(name) in lengths and Name(name) not in passed:
                self.given[name] = lengths[Name(name)]
        for tensor in self.kept:
            self.names.tensor(tensor)
        self.scalars = {self.names.scalar(name): origin for name, origin in self.given.items()}

    def source(self, name: str) -> str:
        names, inputs = self.names, [*self.incoming, *self.kept]
        parameters = [f"{names.tensor(tensor)}: Tensor" for tensor in (*inputs, *self.results)]
        kinds = {key: "float" if dtype.is_float else "int" for key, dtype in self.program.scalars}
        parameters += ["*"] * bool(self.given) + [f"{names.scalar(x)}: {kinds.get(x, 'int')}" for x in self.given]
        sides = (
            ", ".join(f"{' '.join(names.axis(x.detail) for x in one.shape) or '()'}:{one.dtype}" for one in side)
            for side in (inputs, self.results)
        )
        head = [f'@pk.kernel("{" -> ".join(sides)}")', f"def {name}({', '.join(parameters)}) -> None:"]
        body = names.read_sizes([*inputs, *self.results], self.given, self.used)
        body += [f"pk.require({names.formula(one)})" for one in self.assumptions]
        for runs in (step.runs for step in self.steps if isinstance(step, Grid) and step.runs):
            body += names.define(runs.length.detail, "run_length") + names.define(runs.run.extent.detail, "runs")
            self.lifted.index_names[runs.run.extent] = "run"
        for tensor in self.scratch:
            shape = "".join(f"{names.formula(size.detail)}, " for size in tensor.shape)
            body.append(f"{names.tensor(tensor)} = pk.scratch(({shape}), pk.{tensor.dtype})")
        body = [ast.unparse(ast.parse(line)) for line in body]
        for step in self.steps:
            body += GridWriter(self.lifted, names).lines(step, self.needed)
        helpers = "".join(f"@pk.inline\n{HELPERS[one]}\n\n\n" for one in sorted(names.helpers))
        return IMPORTS + helpers + "\n".join([*head, *(f"    {line}" for line in body)]) + "\n"
