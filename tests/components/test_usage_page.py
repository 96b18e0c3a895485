from types import SimpleNamespace

import pytest

from wattline.components import usage_page
from wattline.live.host import HostStatus
from wattline.live.jobs.usage import Usage


@pytest.mark.parametrize("problem", [None, "The NVIDIA driver is not loaded."])
def test_readings_are_only_promised_if_some_can_come(tmp_path, monkeypatch, problem):
    host = SimpleNamespace(status=lambda: HostStatus("lab", False, problem))
    monkeypatch.setattr(usage_page, "current_site", lambda: SimpleNamespace(host=host))
    monkeypatch.setattr(usage_page, "site_usage", lambda by: Usage(tmp_path, by))
    text = str(usage_page.layout(""))
    assert ("on their way" in text, "driver" in text) == (not problem, bool(problem))
