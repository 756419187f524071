"""What holds of a grid's indices in every block and every iteration, for decisions made before any code is written."""

import itertools

from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import compute
from portkit.compiler.symbolic.expressions import Const, Expr, Var, lift, loop_variable
from portkit.compiler.symbolic.names import Names
from portkit.compiler.symbolic.program_ids import MOST_BLOCKS, enter_program
from portkit.compiler.symbolic.scope import GridPlan, Scope
from portkit.ir import nodes as ir
from portkit.ir.analysis.runs import Runs
from portkit.ir.dtypes import DType, i32
from portkit.ir.variant import Range


class Facts(Scope):
    """A scope inside all of the grid's loops at once."""

    def __init__(self, plan: GridPlan) -> None:
        super().__init__(plan, Names())
        self.runs = Runs(self.def_use, self.variant)
        self._serials = itertools.count()
        self._elements: dict[object, Expr] = {}
        self.thread = self._unknown(i32, Range(0, self.threads - 1))
        enter_program(self, self._unknown(i32, Range(0, MOST_BLOCKS - 1)))
        for statement in self.def_use.statements:
            self._visit(statement)

    def let(self, stem: str, value: Expr) -> Expr:
        return value if isinstance(value, Const | Var) else self._unknown(value.dtype, value.known)

    def held(self, value: ir.Value, cursor: Cursor) -> Expr | None:
        expression = self.def_use.definitions.get(value)
        if expression is None or isinstance(expression, ir.Load | ir.Collective):
            return self._unknown(value.dtype)
        if value not in self.layouts.computed:
            return None
        # Each is worked out once, so that a long chain of shared values costs no more than its length.
        key = value, frozenset(cursor.fields.items())
        if key not in self._elements:
            self._elements[key] = self.let("", compute(self, value, cursor))
        return self._elements[key]

    def _unknown(self, dtype: DType, known: Range | None = None) -> Var:
        return Var(dtype, f"#{next(self._serials)}", known=known)

    def _visit(self, statement: ir.Statement) -> None:
        variables: list[ir.Value] = []
        match statement:
            case ir.Let(value) if not value.axes:
                self.scalars[value] = self.let("", compute(self, value, self.everyone))
            case ir.Loop(index, carries=carries):
                variables = [value for carry in carries for value in (carry.inside, carry.result)]
                bounds = self.bounds_of(statement)
                position = loop_variable(self._unknown(i32).name, bounds.start, bounds.stop, lift(bounds.step))
                self.enter(index, position, bounds.stop)
            case ir.Branch() | ir.Store():
                variables = list(ir.variables(statement))
        self.scalars |= {value: self._unknown(value.dtype) for value in variables if not value.axes}
