import time

import pytest

from streamperf.client.measure.sampling import BURST_SECONDS, SAMPLING_SHARE, Pace


def test_one_dear_sample_delays_nothing_and_a_second_is_paid_for():
    pace = Pace()
    assert pace.next_sample(1.0, 0.05) <= time.monotonic() + 0.05
    delay = pace.next_sample(1.0, 0.05) - time.monotonic()
    assert delay == pytest.approx((1.0 - BURST_SECONDS) / SAMPLING_SHARE, rel=0.1)
