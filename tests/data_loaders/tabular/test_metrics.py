import json

import numpy as np
import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits


def series(found):
    return set(found.metrics[["name", "split", "per"]].itertuples(index=False, name=None))


def test_sparse_rows_give_each_column_its_own_points():
    found = load(fixtures.lightning_csv())
    assert found.series("loss")["step"].tolist() == [0, 10, 30, 40]
    assert found.series("loss", "eval")["step"].tolist() == [20, 50]


def test_nan_is_a_point_and_an_empty_cell_is_not():
    found = load(lines("step,loss", "1,nan", "2,", "3,-7.5e-05", "4,\"tensor(0.5, device='cpu')\""))
    np.testing.assert_array_equal(found.metrics["value"], [np.nan, -7.5e-05, 0.5])


def test_a_row_an_epoch_gives_epoch_summaries():
    found = load(
        lines("epoch,time,train/box_loss,metrics/mAP50(B)", "1/2,5,0.9,0.1", "2/2,10,0.8,0.2")
    )
    assert series(found) == {("box_loss", "train", "epoch"), ("map50_b", "eval", "epoch")}
    assert (found.info.clock, found.metrics["time_s"].max()) == ("relative", 10)


def test_a_steps_duration_is_no_clock_and_memory_beside_a_loss_is_no_sample():
    rows = [f"{i},{time},900,0.5" for i, time in enumerate([1.1, 1.2, 1.0, 1.3])]
    found = load(lines("iter,time,memory,loss", *rows))
    assert (found.info.clock, found.samples.empty) == ("none", True)
    assert set(found.metrics["name"]) == {"time", "memory", "loss"}


def test_an_unknown_column_beside_readings_and_curves_is_named():
    rows = [f"{i},200,0.5,{i},{i},7" for i in range(4)]
    found = load(lines("time,power_w,train_loss,novelty,fan_rpm,constant", *rows))
    assert "were not read: 'novelty'." in found.notes("warning")
    gpu_log = load(lines("time,power_w,a,novelty,fan_rpm,constant", *rows))
    assert not gpu_log.notes("warning")


def test_bookkeeping_makes_no_series():
    header = ",step,run_id,seed,batch_size,best_acc,eta,model,loss"
    assert series(load(lines(header, "0,1,7,0,32,0.9,50,vit,0.5"))) == {("loss", "train", "step")}


def test_steps_run_on_across_epochs_and_evaluation_stays_off_the_training_curve():
    rows = ["train,1,50,0.9", "train,1,100,0.8", "val,1,7,0.85", "train,2,50,0.7", "val,2,7,0.75"]
    found = load(lines("mode,epoch,iter,loss", *rows))
    assert found.series("loss")["step"].tolist() == [50, 100, 150]
    assert found.series("loss", "eval")["step"].tolist() == [100, 150]


def test_a_resumed_run_keeps_every_point():
    found = load(lines("step,loss", "10,0.5", "20,0.4", "15,0.45"))
    assert found.metrics["step"].tolist() == [10, 20, 15]


def test_a_tag_column_names_the_series():
    found = load(lines("step,tag,value", "1,train/loss,0.5", "1,val/loss,0.6", "2,train/loss,0.4"))
    assert found.series("loss")["value"].tolist() == [0.5, 0.4]
    assert found.series("loss", "eval")["value"].tolist() == [0.6]


def test_the_user_picks_metrics_step_and_epoch():
    found = load(lines("a,b,c,d", "1,10,0.5,7"), epoch="a", step="b", metrics=("c",))
    assert found.metrics[["name", "epoch", "step"]].to_numpy().tolist() == [["c", 1, 10]]


def test_too_many_series_are_refused():
    rows = [json.dumps({"step": i, f"loss_{i}": 0.5}) for i in range(20)]
    with pytest.raises(LoadError, match="limit of 10 series"):
        load(lines(*rows), limits=Limits(series=10))


def test_cells_are_converted_to_the_unit_of_the_first_which_ends_the_name():
    found = load(
        lines(
            "epoch,loss,step_time,mem,speed,size",
            "1,0.5,120 ms,2.5 GB,300 img/s,7B",
            "2,0.25,1.5 s,512 MB,310 img/s,7B",
        )
    )
    assert found.metrics.groupby("name")["value"].agg(list).to_dict() == {
        "loss": [0.5, 0.25],
        "step_time_ms": [120, 1500],
        "mem_gb": [2.5, 0.5],
        "speed_img_s": [300, 310],
    }
    assert "'size'" in found.notes("assumed")
