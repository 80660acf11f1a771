from shop import tax


def test_half_a_cent_rounds_up():
    assert tax(1005) == 101
