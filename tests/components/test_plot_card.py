"""The axis along which the workspace plots a setting."""

from wattline.components.workspace.plots import setting_axis


def test_a_few_settings_are_labelled_as_they_were_given():
    axis, places = setting_axis({0.001, 0.03, 0.1})
    assert (axis["type"], axis["ticktext"]) == ("log", ["0.001", "0.03", "0.1"])
    assert axis["tickvals"] == list(places.values()) == [0.001, 0.03, 0.1]
    assert setting_axis({250, 300, 450})[0]["type"] == "linear"


def test_names_are_spaced_evenly_in_natural_order_and_stay_text():
    axis, places = setting_axis({"B-11", "B-2", 7, "C<b>"})
    assert places == {7: 0, "B-2": 1, "B-11": 2, "C<b>": 3}
    assert axis["ticktext"] == ["7", "B-2", "B-11", "C&lt;b&gt;"]
    axis, _ = setting_axis({"meta-llama/Llama-2-7b", "meta-llama/Llama-2-13b"})
    assert axis["ticktext"] == ["meta-llam…lama-2-7b", "meta-llam…ama-2-13b"]


def test_plotly_chooses_the_labels_for_a_random_search():
    axis, _ = setting_axis({0.001 * 2.5**n for n in range(12)})
    assert axis["type"] == "log" and "tickvals" not in axis
