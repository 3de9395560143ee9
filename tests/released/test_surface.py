"""The public surface may grow, on purpose, and never shrinks."""

from released import surface


def test_the_code_offers_exactly_what_is_recorded():
    current, recorded = surface.current(), surface.recorded()
    assert sorted(recorded - current) == [], "these promises are broken"
    assert sorted(current - recorded) == [], "to promise these, run tests/released/surface.py"
