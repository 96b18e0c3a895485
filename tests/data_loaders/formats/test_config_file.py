import pytest

from tests.data_loaders.loading import load


@pytest.mark.parametrize("path", ["config.json", "notes.txt"])
@pytest.mark.parametrize("gap", [" ", "\n  "])
def test_a_json_object_of_settings_is_a_configuration(path, gap):
    text = f'{{{gap}"lr": 0.1,{gap}"loss": "ce",{gap}"model": {{"layers": [{gap}2,{gap}3]}}}}'
    found = load(text, path=path)
    assert [it.values for it in found.facts] == [{"lr": 0.1, "loss": "ce", "model.layers": [2, 3]}]
    assert found.metrics.empty


def test_settings_with_a_list_of_results_are_a_log():
    found = load('{"lr": 0.1, "history": [{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.25}]}')
    assert found.curves == {"train epoch loss": [0.5, 0.25]}
