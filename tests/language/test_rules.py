import pytest
from support.rule_specs import RULES

from portkit.ir import interpreter
from portkit.ir.verify import verify
from portkit.runtime.binding import bind


@pytest.mark.parametrize("tile", [None, 1, 7, 16])
@pytest.mark.parametrize("name", RULES)
def test_the_interpreter_follows_the_rule_at_any_tile_size(name, tile):
    spec = RULES[name].kernel.spec

    def call(**arguments):
        bound = bind(spec, (), arguments)
        verify(bound.program)
        interpreter.run(bound.program, [arguments[tensor.name] for tensor in spec.tensors], bound.values, tile=tile)

    RULES[name].check(call)
