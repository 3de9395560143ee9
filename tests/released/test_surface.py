"""What the last release's manual showed is still there."""

from released import surface


def test_no_promise_is_broken():
    assert sorted(surface.recorded() - surface.current()) == []
