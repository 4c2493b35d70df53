import operator

from hypothesis import given
from hypothesis import strategies as st

from conductor.clouds.rules import text_order
from tests.support.constraints import holds

ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
texts = st.text("ab0 -]^\\.é\n", max_size=4)


@given(texts, st.sampled_from(sorted(ORDER)), texts)
def test_text_is_ordered_by_code_point(value, op, operand):
    assert holds(text_order("a", op, operand), {"a": value}) == ORDER[op](value, operand)
