import numpy as np

from wattline.columns.arrays import ForwardFill, distinct, factorize, rows_by_code


def test_values_are_numbered_in_order_of_first_appearance():
    codes, found = factorize(np.array([7, -1, 7, 3]))
    assert (codes.tolist(), found) == ([0, 1, 0, 2], [7, -1, 3])
    assert distinct(np.array([7, -1, 7, 3])) == found


def test_rows_are_grouped_in_file_order():
    assert [it.tolist() for it in rows_by_code(np.array([300, 0, 300, 44]))] == [[1], [3], [0, 2]]
    assert rows_by_code(np.empty(0, int)) == []


def test_filling_goes_on_from_one_block_into_the_next():
    fill = ForwardFill()
    np.testing.assert_array_equal(fill("a", np.array([np.nan, 1, np.nan])), [np.nan, 1, 1])
    np.testing.assert_array_equal(fill("a", np.array([np.nan, 2])), [1, 2])
