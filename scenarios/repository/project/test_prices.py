from prices import discounted


def test_a_tenth_off():
    assert discounted(200, 10) == 180
