from tests.data_loaders.text.reading import read

EPOCHS = "".join(f"Epoch {n} loss: 0.5 val_loss: 0.75\n" for n in (1, 2, 3))


def test_a_closing_summary_is_quoted_in_a_note_and_a_last_evaluation_is_drawn():
    result = read(EPOCHS + "train loss: 0.25\nTest loss: 0.625\n")
    assert list(result.curves) == ["train epoch loss", "eval epoch loss", "eval epoch test_loss"]
    (note,) = result.info.notes.values()
    assert (note.text, note.first_lines) == (
        "Printed only once, and so not drawn: train loss 0.25.",
        [4],
    )


def test_a_number_with_no_step_or_epoch_to_be_drawn_at_is_left_out():
    result = read("Preflight val loss: 2.5\n" + EPOCHS)
    assert list(result.curves) == ["train epoch loss", "eval epoch loss"]


def test_a_log_with_no_curve_keeps_what_it_has():
    assert read("Accuracy: 0.5\n").curves == {"train step accuracy": [0.5]}


def test_the_summary_of_the_only_epoch_is_kept():
    steps = "".join(f"Epoch 1 step {n} loss 0.5\n" for n in (1, 2, 3))
    assert read(steps + "Train loss: 0.25\n").curves["train epoch loss"] == [0.25]


def test_a_chosen_metric_is_kept():
    result = read(EPOCHS + "train accuracy: 0.25\n", metrics=("accuracy",))
    assert result.curves == {"train epoch accuracy": [0.25]}
