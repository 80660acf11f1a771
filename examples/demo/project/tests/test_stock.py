from shop import in_stock


def test_tea_is_in_stock():
    assert in_stock("tea")
