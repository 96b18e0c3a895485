import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits

NESTED = {"optim.lr": 0.1, "optim.name": "sgd", "batch_size": 8, "seed": 1}


@pytest.mark.parametrize(
    "text",
    [
        "Namespace(optim=Namespace(lr=0.1, name='sgd'), batch_size=8, seed=1)",
        "{'optim': {'lr': 0.1, 'name': 'sgd'}, 'batch_size': 8, 'seed': 1}",
        "optim:\n  lr: 0.1\n  name: sgd\nbatch_size: 8\nseed: 1",
        "optim = dict(\n    lr=0.1,\n    name='sgd')\nbatch_size = 8\nseed = 1",
        "optim.lr .... 0.1\noptim.name .... sgd\nbatch_size .... 8\nseed .... 1",
        "optim.lr: 0.1, optim.name: sgd, batch_size: 8, seed: 1",
    ],
)
def test_configuration_dumps(text):
    result = read(text + "\n")
    assert [fact.values for fact in result.of_kind("config")] == [NESTED]
    assert result.curves == {}


def test_a_dump_is_never_evaluated(tmp_path):
    call = f"open('{tmp_path}/made', 'w')"
    (config,) = read(f"Namespace(a={call}, mode=<Mode.A: 1>, lr=[0.1])\n").facts
    assert config.values == {"a": call, "mode": "<Mode.A: 1>", "lr": [0.1]}
    assert not list(tmp_path.iterdir())


def test_a_dump_nested_past_the_limit_is_refused():
    with pytest.raises(LoadError, match="over 3 levels"):
        read("Namespace(a=[[[[1]]]])\n", limits=Limits(json_depth=3))


def test_too_many_series_are_refused():
    with pytest.raises(LoadError, match="limit of 2 series"):
        read("".join(f"step 1 loss_{n} 0.5\n" for n in range(3)), limits=Limits(series=2))
    with pytest.raises(LoadError, match="limit of 2 series"):
        read("".join(f"[rank{n}]:step 1 loss 0.5\n" for n in range(3)), limits=Limits(series=2))


def test_dataset_statistics():
    result = read(
        "| [fi] Dictionary: 900 types\n"
        "| [fi] data/train.fi: 20 sents, 310 tokens, 2.5e-03% replaced by <unk>\n"
    )
    (dataset,) = result.facts
    assert (dataset.text, result.info.format) == ("data/train.fi", "fairseq preprocess")
    assert list(dataset.values.values()) == ["fi", 900, 20, 310, 0.0025]


def test_events_have_their_time_and_step():
    result = read(
        "[00:00:01] step 7 loss 0.5\n"
        "[00:00:02] Saving checkpoint to a.pt\n"
        "[00:00:03] Saved checkpoint a.pt\n"
        "[00:00:04] step 8 loss 0.5\n"
        "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
        "ValueError: no\n"
    )
    assert [(it.values["type"], it.time_s, it.step) for it in result.facts] == [
        ("checkpoint", 2, 7),
        ("oom", 4, 8),
        ("error", 4, 8),
    ]


def test_an_nvidia_smi_table_is_a_fact():
    result = read(
        "| NVIDIA-SMI 550.10    Driver Version: 550.10    CUDA Version: 12.4 |\n"
        "|  0%   31C    P8    20W / 250W |   0MiB / 16384MiB |   0%   Default |\n"
        "step 1 loss 0.5\n"
    )
    assert [it.values for it in result.facts] == [
        {"Driver Version": "550.10", "CUDA Version": "12.4"}
    ]
    assert result.curves == {"train step loss": [0.5]}
