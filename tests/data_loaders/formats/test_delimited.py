import re

import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import assert_same, load
from wattline.data_loaders.formats.delimited import open_delimited
from wattline.data_loaders.parser import ReadContext

CLEAN = lines("time_s,gpu,power_w,memory_mib", "0.5,0,90.5,1234", "0.5,1,80.25,9", "1.5,0,95,1240")
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace(";12", ";1.2"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "title": "Power of run 7,,,\nInterval,1,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "upper case": CLEAN.upper(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "units row": CLEAN.replace("time_s,gpu,power_w,memory_mib", "time,gpu,power,memory\ns,,W,MiB"),
    "commented header": "# " + CLEAN,
    "totals": CLEAN + "Total,1,265.75,2483\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(how):
    assert_same(load(SAVED[how]), load(CLEAN), but_lines=True)


def test_date_and_time_may_be_apart():
    found = load(fixtures.european(12))
    assert found.samples["time_s"].tolist() == [START_S + second for second in range(12)]
    assert found.samples["power_w"][0] == 100.5


def test_whole_watts_after_a_stamp_are_not_its_milliseconds():
    found = load(lines("time,power_w", "2025-03-14 23:59:50,150", "2025-03-14 23:59:51,160"))
    assert found.samples.to_numpy().tolist() == [[START_S, "0", 150], [START_S + 1, "0", 160]]


def test_a_comma_that_may_be_either_mark_is_stated():
    found = load(
        lines(
            "date;time;power_w", *(f"14.03.2025;10:00:0{row}" for row in ("0;90,125", "1;91,250"))
        )
    )
    assert found.samples["power_w"].tolist() == [90.125, 91.25]
    assert "'90,125' was read as decimals" in found.notes("warning")


def test_a_new_header_holds_from_there_on():
    found = load(lines("time_s,power_w,temp_c", "0,90,40", "time_s,temp_c,power_w", "1,41,95"))
    assert found.samples["power_w"].tolist() == [90, 95]
    assert found.info.skipped_lines == 0


@pytest.mark.parametrize(
    ("fixture", "lost"),
    [(fixtures.smi_csv, lost) for lost in (2, 4, 5, 20)]
    + [(fixtures.phase_per_row, lost) for lost in (2, 6, 9)],
)
def test_a_cut_off_last_line_is_skipped_and_counted(fixture, lost):
    found = load(fixture()[:-lost])
    assert (len(found.samples), found.info.skipped_lines) == (11, 1)


def test_a_number_cut_short_is_not_read():
    text = lines("time_s,power_w", "0,331.53", "1,330.4") + "2,33"
    assert load(text).samples["power_w"].tolist() == [331.53, 330.4]
    assert load(text + "2.5").samples["power_w"].tolist() == [331.53, 330.4, 332.5]


def test_rocm_smi_takes_its_times_from_the_lines_above():
    found = load(fixtures.rocm_smi(2))
    assert (found.info.format, found.info.skipped_lines) == ("rocm-smi CSV", 0)
    assert found.samples.iloc[3].tolist() == [START_S + 1, "1", 201, 1024, 80, 40]
    assert found.info.gpus["", "1"].memory_total_mib == 16384


@pytest.mark.parametrize("memory", ["2048,16384", "2.0,16.0"])
def test_amd_smi_gives_memory_in_either_unit(memory):
    header = "timestamp,gpu,power_usage,max_power,hotspot_temperature,gfx,mem,vram_used,vram_total"
    found = load(lines(header, f"{START_S:.0f},0,140,750,45,80,7,{memory}"))
    assert found.info.format == "amd-smi CSV"
    assert found.samples.iloc[0].tolist() == [START_S, "0", 140, 2048, 80, 45]


def test_gpu_z_gives_the_boards_power_and_dedicated_memory():
    header = (
        "  Date  , GPU Clock [MHz] , GPU Temperature [°C] , Memory Used (Dynamic) [MB] ,"
        " Memory Used (Dedicated) [MB] , GPU Chip Power Draw [W] , Board Power Draw [W] ,"
    )
    text = lines(header, "2025-03-14 23:59:50 ,  900.0  ,  50.0  , 57 , 534 ,  8.0  ,  21.5  ,")
    found = load(text.encode("cp1252"))
    assert found.samples.iloc[0].tolist() == [START_S, "0", 21.5, 534, 50, 900]


def test_a_long_table_of_fields_gives_each_reading():
    found = load(fixtures.long_form(1))
    readings = found.samples.groupby("gpu")[["power_w", "memory_mib"]].max()
    assert readings.to_numpy().tolist() == [[100, 700], [200, 700]]


def test_nvidia_smi_with_no_header_units_or_date_is_read_with_a_warning():
    found = load(lines("10:00:00.1 30, 636, 22.25", "10:00:00.4 72, 1257, 80.50"))
    assert found.samples[["power_w", "memory_mib"]].max().tolist() == [80.5, 1257]
    assert "column 3 as memory, column 4 as power" in found.notes("warning")


@pytest.mark.parametrize(
    "opening",
    [lines(*range(300)), lines("index, power.draw [W]", "0, 50 W"), fixtures.smi_tables(1)],
)
def test_a_training_log_is_no_table_whatever_it_opens_with(opening):
    found = load(opening + lines(*(f"epoch: 1, step: {i}, loss: 0.5" for i in range(300))))
    assert (found.samples.empty, len(found.series("loss"))) == (True, 300)


def test_numbers_apart_by_spaces_need_no_header():
    found = load(lines(*(f"{START_S + i:.1f} 12{i}.50" for i in range(3))))
    assert found.samples["power_w"].tolist() == [120.5, 121.5, 122.5]


@pytest.mark.parametrize(
    "rows",
    [
        ["1 epoch, loss 0.5", "2 epoch, loss 0.25"],
        ["Epoch 1, loss 0.5", *["100%|##| 3/3 [00:01<00:00,  2.77it/s]"] * 20],
        ["[07/23 17:55:58 a.b]: copypaste: AP,AP50", "[07/23 17:55:58 a.b]: copypaste: 1.5,2.5"],
    ],
)
def test_commas_in_a_text_log_make_no_table(rows):
    assert load(lines(*rows)).info.format == "Text log"


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "2024-05-24 16:06:1{0},233 - Epoch {0} [6.3s]: recall=[0.1{0}, 0.15, 0.2, 0.3]"),
        ("", "2024-05-24 16:06:1{0},233 - reward {0}.5"),
        ("", "{0} epoch, loss 0.5{0}"),
        ("", "step {0} loss 0,4{0}"),
        ("", "{0}, 120, kl: 0.{0}"),
        ("", "{0}; 0.5; elbo=-1{0}"),
        ("Loading data, please wait\n", "step {0} took 1.5, 0.{0}"),
        ("[10:00:00] INFO start, epoch, loss\n", "[10:00:0{0}] INFO loss, {0}, 0.5"),
        ("Net(a, b, c\n", "Conv2d({0}, 64, stride=(1"),
    ],
)
def test_a_text_log_is_no_table_for_its_commas(top, line):
    head = top + "".join(line.format(count) + "\n" for count in range(1, 9))
    assert open_delimited(head, ReadContext()) is None


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("epoch,loss,note", "{0},0.5,lr=0.1 (warm"),
        ('Step,"lr=0.01 - loss"', "{0},0.5"),
        ("step,AP@[IoU=0.50:0.95]", "{0},0.5"),
    ],
)
def test_a_table_with_known_names_may_hold_labelled_numbers(header, row):
    found = load("\n".join([header, *map(row.format, range(8)), ""]))
    assert (found.info.format, found.metrics["value"].tolist()) == ("Table", [0.5] * 8)


@pytest.mark.parametrize("title", ["", "Board 2\n"])
@pytest.mark.parametrize("power", ["draw", "column 1"])
def test_a_single_column_has_a_header_too(title, power):
    found = load(title + "draw\n" + "100.5\n" * 20, power=power, interval_s=1)
    assert found.info.preview.columns == ["draw"]
    assert found.samples["power_w"].tolist() == [100.5] * 20


@pytest.mark.parametrize("first", ['"100.5"', "1.005E+02", "n/a", "nan"])
def test_a_single_columns_first_cell_may_be_spelled_any_way(first):
    found = load(f"draw\n{first}\n" + "100.5\n" * 20, power="draw", interval_s=1)
    assert found.samples["power_w"].tolist()[-20:] == [100.5] * 20


def test_a_log_that_starts_with_a_printed_model_is_no_table():
    layers = "".join(f"({n}): Dropout(p=0.{n}, inplace=False)\n" for n in range(300))
    assert load(layers + "step 1 loss 0.5\n").curves == {"train step loss": [0.5]}
