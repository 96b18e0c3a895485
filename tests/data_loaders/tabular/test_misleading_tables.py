"""Cells and columns that look like a GPU's readings and are not."""

import pytest

from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError


def table(header, *rows):
    return load(lines(f"time,{header}", *(f"{START_S + n},{row}" for n, row in enumerate(rows))))


@pytest.mark.parametrize(
    "name", ["package_power_w", "PkgWatt", "Processor Power (W)", "socket_power", "psu_power_w"]
)
def test_the_hosts_power_is_no_gpus(name):
    if name == "psu_power_w":
        with pytest.raises(LoadError, match="No GPU reading"):
            table(f"cpu_percent,{name}", "30,80", "40,90")
    else:
        assert not table(f"cpu_percent,{name}", "30,80", "40,90").info.gpus
    assert table(f"{name},gpu_power_w", "80,250").samples["power_w"].tolist() == [250]


def test_rows_about_the_cpu_are_no_gpu():
    found = table("device,power_w", "cpu,80", "gpu0,250", "package-1,70")
    assert found.samples[["gpu", "power_w"]].to_numpy().tolist() == [["0", 250]]


@pytest.mark.parametrize("place", [0, 5, 5000])
def test_one_impossible_cell_does_not_change_the_unit(place):
    rows = ["300,20000"] * 5001
    rows[place] = "300,17592186044415"
    assert set(table("power,memory", *rows).samples["memory_mib"].dropna()) == {20000}


def test_memory_that_starts_at_zero_may_still_be_in_bytes():
    found = table("power,memory", *["300,0"] * 5000, *[f"300,{2**31}"] * 5)
    assert found.samples["memory_mib"].max() == 2048


@pytest.mark.parametrize(
    ("limit", "peak_w", "warning"), [("80", 68, "cannot be true"), ("N/A", 752, "may be a glitch")]
)
def test_a_wild_power_reading_is_left_out_only_if_a_limit_rules_it_out(limit, peak_w, warning):
    rows = [f"{752 if n == 30 else 60 + n % 9},{limit if n < 3 else ''}" for n in range(50)]
    found = table("power_w,power_limit_w", *rows)
    assert found.samples["power_w"].max() == peak_w
    assert warning in found.notes("warning")


@pytest.mark.parametrize("rows", [["60,", "650,"] * 20, ["200,80"] * 9, ["70,80", "135,80"] * 9])
def test_high_power_that_keeps_coming_is_kept(rows):
    found = table("gpu_id,power_w,power_limit_w", *(f"0,{row}" for row in rows))
    assert (len(found.samples), found.notes("warning")) == (len(rows), "")


@pytest.mark.parametrize("count", [3, 30, 5000])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("timestamp,index,utilization.gpu [%],power.draw [W],temperature.gpu", "{},0,9,200,40"),
        ("power.draw [W],timestamp,index", "200,{},0"),
        ("time,gpu,power_w,memory_mib", "{},0,200,7"),
        ("timestamp,index,power_mw", "{},0,200000"),
    ],
)
def test_a_second_header_loses_no_rows(count, header, row):
    first = [f"{START_S + n},0,100" for n in range(count)]
    second = [row.format(START_S + count + n) for n in range(30)]
    found = load(lines("timestamp,index,power.draw [W]", *first, header, *second).rstrip())
    assert found.samples["power_w"].tolist() == [100] * count + [200] * 30


@pytest.mark.parametrize("index_first", [False, True])
def test_only_one_of_two_headers_may_name_the_gpu(index_first):
    def table(*gpus):
        named = "time,index,power\n" + "".join(f"{{}},{gpu},300\n" for gpu in gpus * 5)
        bare = "time,power\n" + "{},200\n" * 5
        return (named + bare if index_first else bare + named).format(*range(100, 120))

    for cuts in ((), (40, 90)):
        assert load(table(3), cuts).samples["gpu"].tolist() == ["3"] * 10
        assert "their GPU is not known" in load(table(0, 1), cuts).notes("warning")


def test_a_gpu_column_under_a_much_later_header_tells_the_gpus_apart():
    bare = [f"{START_S + n},100.0000" for n in range(5_000)]
    named = [f"{START_S + 5_000 + n},{gpu},200" for n in range(5) for gpu in (0, 1)]
    found = load(lines("time,power_w", *bare, "time,index,power_w", *named))
    assert found.samples["gpu"].tolist() == ["0", "1"] * 5
    assert "their GPU is not known" in found.notes("warning")


def test_a_text_log_that_prints_small_tables_is_no_table():
    steps = "".join(f"{n}  Up  1.00\n" for n in range(9))
    box = "| Metric | Value |\n| Total Reward | {}.50 |\n"
    text = "".join(f"Epoch {n}\nStep  Action  Reward\n{steps}{box.format(n)}" for n in (1, 2, 3))
    assert [1.5, 2.5, 3.5] in load(text).curves.values()


def test_rows_above_the_first_header_are_no_title():
    rows = [f"{START_S + n},100" for n in range(9)]
    assert len(load(lines(*rows[:3], "time,power_w", *rows[3:])).samples) == 9


def test_each_tile_of_an_intel_gpu_counts():
    rows = [f"10:00:0{n}.000,    0,    {tile}, {100 + tile}" for n in range(2) for tile in range(2)]
    found = load(lines("Timestamp, DeviceId, TileId, GPU Power (W)", *rows))
    wanted = [["0 tile 0", 100], ["0 tile 1", 101]] * 2
    assert found.samples[["gpu", "power_w"]].to_numpy().tolist() == wanted


def test_amd_smis_mem_is_a_temperature():
    found = table("gpu,socket_power,edge,hotspot,mem", "0,300,60,90,104")
    assert ("memory_mib" in found.samples, found.samples["power_w"][0]) == (False, 300)


@pytest.mark.parametrize(
    ("integrated", "cells"),
    [
        ("GPU Clock [MHz],GPU Memory Usage [MB]", "300,128"),
        (
            "GPU Temperature [C],GPU Power [W],GPU Clock [MHz],GPU Memory Allocated [MB]",
            "40,4,300,128",
        ),
    ],
)
def test_hwinfos_integrated_gpu_lends_no_reading(integrated, cells):
    card = "GPU Temperature [C],GPU Power [W],GPU Clock [MHz],GPU Memory Allocated [MB]"
    rows = [f"14.3.2025,10:00:0{n}.000,{cells},70,250,1900,9000" for n in range(3)]
    found = load(lines(f"Date,Time,{integrated},{card}", *rows))
    assert found.samples.iloc[1].tolist()[1:] == ["1", 250, 9000, 70, 1900]
    assert found.samples.iloc[0][["gpu", "memory_mib"]].tolist() == ["0", 128]


@pytest.mark.parametrize("choices", [{}, {"power": "GPU Power [W]"}])
def test_hwinfo_gives_every_card(choices):
    card = "GPU Temperature [C],GPU Power [W],GPU Clock [MHz]"
    rows = [f"14.3.2025,10:00:0{n}.000,65,70,250,1900,60,200,1800" for n in range(3)]
    found = load(lines(f"Date,Time,CPU Package Power [W],{card},{card}", *rows), **choices)
    assert found.samples[["gpu", "power_w"]].to_numpy().tolist() == [["0", 250], ["1", 200]] * 3


def test_plain_power_among_cpu_columns_is_called_a_guess():
    assert "taken for the GPU's power" in table("cpu_percent,power_w", "30,80").notes("warning")
