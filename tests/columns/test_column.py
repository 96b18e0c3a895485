import pickle

import numpy as np
import pytest

from wattline.columns.column import Column, ColumnFolder


@pytest.mark.parametrize("content", [b"", bytes(8 * 20_000)])
def test_a_damaged_column_is_noticed(tmp_path, content):
    values = Column(ColumnFolder(tmp_path))
    values.append(np.arange(20_000.0))
    kept = pickle.dumps(values)
    assert len(kept) < 1000
    assert pickle.loads(kept).array[-1] == 19_999
    next(tmp_path.iterdir()).write_bytes(content)
    with pytest.raises((OSError, ValueError)):
        pickle.loads(kept)
