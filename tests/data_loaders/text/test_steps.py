from tests.data_loaders.text.reading import read


def steps(*lines):
    return read("\n".join(lines) + "\n").column("step")


def test_a_counter_that_restarts_each_epoch_is_cumulative():
    lines = [f"Epoch {e} [{n}/100] loss 0.5" for e in (1, 2) for n in (40, 80)]
    assert steps(*lines) == {"train step loss": [40, 80, 140, 180]}


def test_a_counter_that_runs_on_is_kept():
    assert steps("epoch 1 step 80 loss 0.5", "epoch 2 step 120 loss 0.5") == {
        "train step loss": [80, 120]
    }


def test_an_epoch_of_unknown_length_is_said_to_be_estimated():
    result = read("".join(f"epoch {e} batch {n} loss 0.5\n" for e in (0, 1) for n in (0, 50)))
    assert result.column("step") == {"train step loss": [0, 50, 51, 101]}
    assert any("estimated" in text for text in result.info.notes)


def test_an_evaluation_has_the_step_that_training_reached():
    assert steps(
        "Iter(train) [200/900] loss: 0.5",
        "Iter(val) [11/11] mIoU: 30.5",
        "Iter(train) [300/900] loss: 0.5",
        "step 350: val loss 0.5",
    ) == {"train step loss": [200, 300], "eval epoch miou": [200], "eval step loss": [350]}


def test_a_log_cut_off_before_its_evaluation_still_has_its_curve():
    assert steps("Epoch(train) [1][50/99] loss: 0.5", "Epoch(val) [1][5/40] eta: 0:00:09") == {
        "train step loss": [50]
    }


def test_a_run_resumed_from_an_earlier_step_keeps_every_point_and_has_one_mark():
    lines = [f"step {n} loss 0.5\n" for n in (10, 20, 30, 10, 20)]
    for text in (lines, [*lines[:3], "Resuming from last.pt\n", *lines[3:]]):
        result = read("".join(text))
        assert result.column("step") == {"train step loss": [10, 20, 30, 10, 20]}
        assert [(it.line, it.values) for it in result.facts] == [(4, {"type": "restart"})]


def test_finished_bars_copied_from_a_terminal_follow_each_other():
    lines = [f"Training: 100%|##| 9/9 [00:01<00:00, 9.0it/s, loss=0.{n}]" for n in (5, 4)]
    assert steps(*lines) == {"train step loss": [9, 18]}


def test_many_lines_with_no_counter_are_counted():
    found = steps("Epoch 1", *["loss: 0.5"] * 25, "val loss: 0.5")
    assert found == {"train step loss": list(range(1, 26)), "eval epoch loss": [25]}


def test_a_number_that_starts_the_line_is_its_step():
    result = read("0  Train loss: 0.5\n1000  Train loss: 0.25\n")
    assert result.column("step") == {"train step loss": [0, 1000]}


def bar(done, total=40):
    return f"\r {100 * done // total}%|##  | {done}/{total} [00:01<00:01,  1.0it/s]"


def test_hugging_face_lines_take_the_count_of_the_training_bar():
    text = (
        f"{bar(9)}{bar(10)}{{'loss': 1.5, 'epoch': 0.25}}\n{bar(15)}\n"
        f"{bar(7, 7)}{{'eval_loss': 1.25, 'epoch': 0.38}}\n"
        f"{bar(20)}\r   \r{{'loss': 1.0, 'epoch': 0.5}}\n"
    )
    for cuts in ((), (1, 2, 3)):
        result = read(text, cuts)
        assert result.column("step") == {"train step loss": [10, 20], "eval step loss": [15]}
        assert any("count of the progress bar" in note for note in result.info.notes)


def test_lines_that_were_flushed_together_take_no_step_from_the_bar():
    result = read(f"{bar(20)}{{'loss': 1.5, 'epoch': 0.25}}\n{{'loss': 1.0, 'epoch': 0.5}}\n", [1])
    assert result.metrics.step.isna().all()
    assert [note for note in result.info.notes if "PYTHONUNBUFFERED" in note] == [
        *result.info.notes
    ]


def test_an_evaluations_bare_batch_count_does_not_shorten_the_epoch():
    epoch = "Epoch {}\nbatch 40 loss 0.5\nbatch 80 loss 0.4\nEvaluating...\nbatch: 0\nbatch: 10\n"
    found = steps(*(epoch.format(number) + "val loss 0.6" for number in (1, 2)))
    assert found["train step loss"] == [40, 80, 120, 160]


def test_a_progress_bar_is_read_while_its_line_goes_on():
    text = "".join(
        f"\rEpoch 1: {n // 3}%|## | {n}/300 [00:01<00:09, 9.5it/s, loss={1 / n:.5f}]"
        for n in range(1, 201)
    )
    growing = read(text, finish=False)
    assert len(growing.curves["train step loss"]) == 199  # the last may be half written
    cut_off = read(text[:-4])
    assert len(cut_off.curves["train step loss"]) == 199
