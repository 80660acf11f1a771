from shop import cart_total


def test_quantities_count():
    assert cart_total([(250, 2), (100, 3)]) == 800
