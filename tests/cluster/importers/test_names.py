from hypothesis import given
from hypothesis import strategies as st

from simmodel.cluster.importers.site import fold_hosts
from simmodel.spec.hostlists import expand_hosts


def test_folding_keeps_order_padding_and_suffixes():
    names = ["r1n08.ib", "r1n09.ib", "r1n10.ib", "r1n03.ib", "login", "a9", "a10"]
    assert fold_hosts(names) == "r1n[08-10,03].ib,login,a[9-10]"


@given(st.lists(st.text("ab019-", min_size=1, max_size=4), min_size=1, max_size=30, unique=True))
def test_a_folded_list_expands_to_the_same_names(names):
    assert expand_hosts(fold_hosts(names)) == names


def test_a_run_longer_than_one_bracket_can_hold_is_split():
    names = [f"n{number}" for number in range(110_000)]
    assert expand_hosts(fold_hosts(names)) == names
