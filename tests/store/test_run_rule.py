import pytest

from wattline.data_loaders.formats.config_file import is_config_name
from wattline.store.folders.classify import FileFacts
from wattline.store.folders.names import settings_in
from wattline.store.folders.rule import plan_runs

EVENTS = "events.out.tfevents.1767600000.node.7.0"


def plans(names):
    """A name's last character gives its kind: `!` a GPU log, `+` a CPU log, `?` unknown."""
    kinds = {}
    for name in names:
        role = {"!": "gpu", "+": "host", "?": "unknown"}.get(name[-1], "training")
        role = "config" if is_config_name(name) else role
        kinds[name.rstrip("!?+")] = FileFacts(role, has_power=role == "gpu")
    return plan_runs(kinds, {})


def under(folders, *files):
    return {folder: [f"{folder}/{file}" for file in files] for folder in folders}


LAYOUTS = {
    "settings that start alike": under(["resnet/lr0.1", "resnet/lr0.01"], "train.log", "gpu.csv!"),
    "plain names, deep": under(["cifar/vit/adam", "cifar/vit/sgd", "mnist/cnn/sgd"], "out.txt"),
    "hydra": under(
        [f"multirun/2026-01-05/10-00-00/{n}" for n in range(3)], ".hydra/config.yaml", "my_app.log"
    ),
    "lightning": under(
        ["lightning_logs/version_0", "lightning_logs/version_1"], "hparams.yaml", EVENTS
    ),
    "lightning with two loggers": {
        f"csv_logs/m/version_{n}": [
            f"csv_logs/m/version_{n}/metrics.csv",
            f"tb_logs/m/version_{n}/{EVENTS}",
        ]
        for n in range(2)
    },
    "keras": under(["fit/a", "fit/b"], f"train/{EVENTS}", f"validation/{EVENTS}"),
    "a writer for each split": {
        name: [f"{name}_train/{EVENTS}", f"{name}_val/{EVENTS}"] for name in ("a", "b")
    },
    "slurm": {
        "slurm-101": ["slurm-101.out", "slurm-101.err?", "gpu-101.csv!"],
        "slurm-102": ["slurm-102.out", "gpu-102.csv!"],
    },
    "a slurm array": {f"logs/bert_77_{n}": [f"logs/bert_77_{n}.out"] for n in (1, 2, 10)},
    "slurm beside lightning": {
        f"lightning_logs/version_{n}": [f"lightning_logs/version_{n}/{EVENTS}", f"slurm-{n}.out"]
        for n in (4101, 4102)
    },
    "pbs": {f"fit.{n}": [f"fit.o{n}", f"fit.e{n}?"] for n in (881, 882)},
    "recordings": under(
        ["2026-01-05_10-00-00", "2026-01-05_11-00-00"],
        *("job.jsonl", "gpu.csv!", "gpu-2.csv!", "output.log", "output-2.log"),
    ),
    "flat": {
        name: [f"{name}.log", f"{name}_gpu.csv!", f"{name}.yaml"] for name in ("lr0.1", "lr0.01")
    },
    "flat, by model": {
        f"{m}/{o}": [f"{m}/{o}.log"] for m in ("cnn", "vit") for o in ("adam", "sgd")
    },
    "a folder for each kind of file": {
        f"tb/{x}": [f"logs/{x}.log", f"tb/{x}/{EVENTS}", f"power/{x}.csv!", f"configs/{x}.yaml"]
        for x in ("small", "large")
    },
    "hugging face": under(
        ["out/a", "out/b"],
        *("trainer_state.json", "checkpoint-5/trainer_state.json", "config.json"),
        *(f"runs/Jan05_10-00-00_node/{EVENTS}", f"runs/Jan05_12-00-00_node/{EVENTS}"),
    ),
    "ultralytics": under(["detect/train", "detect/train2"], "results.csv", "args.yaml"),
    "ranks": under(["a", "b"], "log_rank0.txt", "log_rank1.txt", "rank_2/log.txt"),
    "mmengine": under(
        ["w/20260105_100000", "w/20260105_110000"], "20260105_100000.log", "vis_data/scalars.json"
    ),
    "a driver's own output": {"nohup": ["nohup.out"]} | under(["0", "1"], "train.log"),
    "LoRA's ranks": {f"rank_{n}": [f"rank_{n}/train.log"] for n in (4, 8)},
    "later evaluations": under(["a", "b"], "log.txt", "eval_coco/log.txt", "eval_voc/log.txt"),
    "a job id in two names": {f"bert_{n}": [f"bert_{n}.out", f"gpu_{n}.csv!"] for n in (101, 102)},
    "a word more in the name": {name: [f"{name}.log", f"{name}_watts.csv!"] for name in "ab"},
    "a word more in the middle": {
        f"m_{n}_x": [f"m_{n}_x.log", f"m_{n}_meter_x.csv!"] for n in ("a", "b")
    },
    "a job id after several words": {
        f"bert_base_{n}": [f"bert_base_{n}.out", f"gpu_{n}.csv!"] for n in (101, 102)
    },
    "named as results": {f"results_{name}": [f"results_{name}.csv"] for name in "abc"},
    "readings alone": under(["cap200", "cap300"], "gpu0.csv!", "gpu1.csv!"),
    "rotated readings alone": {
        f"{cap}_gpu-0001": [f"{cap}_gpu-000{n}.csv!" for n in (1, 2)] for cap in ("cap2", "cap3")
    },
    "numbered trials of readings": {f"run_00{n}": [f"run_00{n}.csv!"] for n in (1, 2)},
    "numbered trials": {f"train_00{n}": [f"train_00{n}.log", f"gpu_00{n}.csv!"] for n in (1, 2)},
    "a job id in a folder's name": {
        f"out/bert_{n}": [f"out/bert_{n}/train.log", f"logs/slurm-{n}.out", f"logs/gpu-{n}.csv!"]
        for n in ("4101", "4102_1", "4102_2")
    },
    "stamped readings in a folder for each model": {
        f"{m}/gpu-2023030{d}T152445": [f"{m}/gpu-2023030{d}T152445.csv!"]
        for m in ("vgg16", "xception")
        for d in (1, 2, 3)
    },
    "stamped logs in a folder for each model": {
        f"{m}/2023030{d}_1524": [f"{m}/2023030{d}_1524.log"] for m in "ab" for d in (1, 2)
    },
    "repetitions after the word gpu": {
        f"{m}_gpu_{n}": [f"{m}_gpu_{n}.csv!"] for m in ("vit", "cnn") for n in (1, 2)
    },
    "the CPU's log beside the GPU's": {
        f"{m}_smi_{n}": [f"{m}_smi_{n}.txt!", f"{m}_perf_{n}.txt+", f"{m}_dram_{n}.txt+"]
        for m in ("bert", "bert_large")
        for n in (1, 2)
    },
    "a year is no job id": {"slurm-2026": ["slurm-2026.out"]} | under(["2026-01-05"], "a.log"),
    "one log is damaged": under(["a"], "train.log") | under(["b"], "train.log?", "config.yaml"),
    "one flat log is damaged": {"x": ["x.log"], "y": ["y.log"], "z": ["z.log?"]},
    "a damaged table among a sweep's": {"lr0.1": ["lr0.1.csv"], "lr=big": ["lr=big.csv?"]}
    | {"lr0.2": ["lr0.2.csv"]},
    "a damaged log with its configuration beside its folder": {
        "a": ["a/train.log", "a.yaml"],
        "b": ["b/crash.err?", "b.yaml"],
    },
    "stages under a configuration": under(
        "ab", "config.yaml", "main.log", "stage1/train.log", "stage2/train.log"
    ),
    "subfolders with configurations of their own": under("a", "config.yaml", "main.log")
    | under(["a/x", "a/y"], "config.yaml", "train.log"),
    "versions under a configuration": under("a", "config.yaml", "main.log")
    | under(["a/version_0", "a/version_1"], "metrics.csv"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    expected = LAYOUTS[layout]
    found = plans([name for names in expected.values() for name in names])
    assert {plan.name: set(plan.files) for plan in found} == {
        run: {name.rstrip("!?+") for name in names} for run, names in expected.items()
    }


@pytest.mark.parametrize(
    "names",
    [
        ["train.log", "eval.log", "power.csv!", "config.json"],
        ["mnist.log", EVENTS, "node01.csv!"],
        [f"train/{EVENTS}", f"validation/{EVENTS}", "console.txt"],
        ["train.log", "lightning_logs/version_0/metrics.csv"],
        ["train.log", "train.log.1", "train (2).log"],
        ["workerlog.0", "workerlog.1"],
        ["none_x/attempt_0/0/stdout.log", "none_x/attempt_0/1/stdout.log"],
        ["gpu0.csv!", "gpu1.csv!"],
        ["gpu_0.csv!", "gpu_1.csv!"],
        ["node0_gpu.csv!", "node1_gpu.csv!"],
        ["node-01.csv!", "node-02.csv!"],
        ["gpu-0001.csv!", "gpu-0002.csv.gz!"],
        ["node7_power.part1.csv!", "node7_power.part2.csv!"],
        ["train.log", "gpu-0007.csv!", "gpu-0008.csv!"],
        ["bert.log", "logs/gpu-0001.csv!", "logs/gpu-0002.csv!"],
    ],
)
def test_one_run_is_not_taken_for_many(names):
    (plan,) = plans(names)
    assert len(plan.files) == len(names)


def test_a_job_that_goes_on_from_a_later_step_is_the_same_run():
    def count(second_starts_at):
        resumed = FileFacts("training", first_step=second_starts_at)
        return len(plan_runs({"slurm-8.out": FileFacts("training"), "slurm-11.out": resumed}, {}))

    assert (count(5000), count(None)) == (1, 2)


@pytest.mark.parametrize("log", ["gpu.csv", "node01.csv", "monitoring/host/smi.log", "gpu_1.csv"])
def test_a_hosts_log_serves_the_runs_with_none_of_their_own(log):
    found = plans(["0/train.log", "1/train.log", "2/train.log", "2/watts.csv!", f"{log}!"])
    assert [(plan.name, plan.shared) for plan in found] == [("0", [log]), ("1", [log]), ("2", [])]


def test_data_a_summary_and_a_base_configuration_belong_to_no_run():
    found = plans(["config.yaml", "summary.csv", "data/rows.csv?", "lr=1/a.log", "lr=2/a.log"])
    assert [(p.files, p.settings) for p in found] == [
        (["lr=1/a.log"], {"lr": 1}),
        (["lr=2/a.log"], {"lr": 2}),
    ]


@pytest.mark.parametrize(
    ("names", "variants"),
    [
        ("a_X_smi_1.txt! a_X_smi_2.txt! b_smi_1.txt!", ["a_X", "a_X", "b"]),
        ("bert_1.txt! bert_2.txt!", ["bert", "bert"]),
        ("cnn_1.log cnn_2.log vit_1.log", ["cnn", "cnn", "vit"]),
        ("d/cnn/0/a.log d/cnn/1/a.log d/vit/0/a.log", ["cnn", "cnn", "vit"]),
        ("d/a/gpu-20230309T152445.csv! d/a/gpu-20230310T152445.csv!", ["a", "a"]),
        ("resnet_18.log resnet_50.log vgg_16.log vgg_19.log", [None] * 4),
        ("model_1.log model_2.log", [None] * 2),
        ("a_20260105_1000.log a_20260106_1000.log b_20260105_1000.log", [None] * 3),
        ("a/1_2.log a/1_1.log b/1_1.log", [None] * 3),
        ("a/version_0/m.csv a/version_1/m.csv b/version_0/m.csv", [None] * 3),
        ("a_7001_0.out a_7001_1.out b_7002_0.out", [None] * 3),
    ],
)
def test_a_trailing_count_or_time_is_a_repetition(names, variants):
    assert [plan.settings.get("variant") for plan in plans(names.split())] == variants


@pytest.mark.parametrize(("later_s", "count"), [(2, 1), (3600, 2)])
@pytest.mark.parametrize("names", [("a/gpu_1.csv", "a/gpu_2.csv"), ("a/ant.csv", "a/bee.csv")])
def test_readings_that_start_together_are_one_jobs(names, later_s, count):
    facts = [FileFacts("gpu", has_power=True, start_s=start_s) for start_s in (0, later_s)]
    assert len(plan_runs(dict(zip(names, facts, strict=True)), {})) == count


def test_stamps_in_names_part_readings_whatever_their_clocks():
    facts = FileFacts("gpu", has_power=True, start_s=0)
    assert len(plan_runs({f"a/gpu-2023030{day}T152445.csv": facts for day in (1, 2)}, {})) == 2


def test_seeds_share_the_configuration_above_them():
    found = plans(["a/config.yaml", "a/seed0/x.log", "a/seed1/x.log", "b/seed0/x.log"])
    assert ["a/config.yaml" in plan.files for plan in found] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lr=0.1/seed=2", {"lr": 0.1, "seed": 2}),
        ("lr=1e-3,optim.name=adam,seed=0", {"lr": 0.001, "optim.name": "adam", "seed": 0}),
        ("lr=0.1_batch_size=32_opt=sgd", {"lr": 0.1, "batch_size": 32, "opt": "sgd"}),
        ("model=vit_b_lr=3e-4-seed=1", {"model": "vit_b", "lr": 0.0003, "seed": 1}),
        ("resnet50_lr0.01_bs64_seed_3", {"variant": "resnet50", "lr": 0.01, "bs": 64, "seed": 3}),
        ("vit/lr-1e-4/2026-01-05_10-00-00", {"variant": "vit", "lr": 0.0001}),
        ("lr=0.1/version_3", {"lr": 0.1}),
        ("gpt2/version_0", {}),
    ],
)
def test_settings_in_names(name, settings):
    assert settings_in(name.split("/")) == settings
