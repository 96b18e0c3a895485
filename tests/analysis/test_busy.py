import numpy as np

from wattline.analysis.busy import ANY_WORK, busy_level, is_busy


def test_utilisation_decides_where_it_was_read_and_power_elsewhere():
    utilization_pct = np.array([90, 0, np.nan, np.nan, np.nan])
    power_w = np.array([70, 300, 121, 119, np.nan])
    found = is_busy(utilization_pct, power_w, busy_level(300, ANY_WORK, idle=60))
    assert found.tolist() == [True, False, True, False, False]
