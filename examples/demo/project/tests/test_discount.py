from shop import discounted


def test_quarter_off():
    assert discounted(2000, 25) == 1500
