"""Every secret here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattline.recorder.masking import mask

HEX = "0123456789abcdef" * 2 + "01234567"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t.py --hf-token abc --lr 0.1", "t.py --hf-token *** --lr 0.1"),
        ("t.py --api_key=abc +db.password='a b' x", "t.py --api_key=*** +db.password=*** x"),
        ("AWS_SECRET_ACCESS_KEY=a/b+c python t.py", "AWS_SECRET_ACCESS_KEY=*** python t.py"),
        ("Namespace(hub_token='abc', max_tokens=9)", "Namespace(hub_token=***, max_tokens=9)"),
        ('{"apiKey": "abc", "lr": 1}', '{"apiKey": ***, "lr": 1}'),
        ("Command '['t', '--token', 'abc']' failed", "Command '['t', '--token', ***]' failed"),
        ("password: a&b,c!", "password: ***"),
        ("password=123456", "password=***"),
        ('cmd="t.py --token abc"', 'cmd="t.py --token ***"'),
        ("sort_key=https://h/?token=abc", "sort_key=https://h/?token=***"),
        ("postgresql://me:p@ss@db:5432/x", "postgresql://***@db:5432/x"),
        ("cut off at https://me:passw", "cut off at https://***"),
        ("401 for https://h/a?access_token=abc&page=2", "401 for https://h/a?access_token=***&page=2"),
        (f"https://h/a?X-Amz-Signature={HEX}&a=1", "https://h/a?X-Amz-Signature=***&a=1"),
        ("Authorization: Basic bWU6cHc=", "Authorization: Basic ***"),
        ("curl -H 'Authorization: Bearer abc'", "curl -H 'Authorization: Bearer ***'"),
        ("curl -u me:pw", "curl -u ***"),
        (f"wandb login {HEX}", "wandb login ***"),
        (f"Error: the API key {HEX} is not valid", "Error: the API key *** is not valid"),
        (f"Invalid: hf_{'aB' * 17}.", "Invalid: ***."),
        (f"Incorrect API key provided: sk-proj-{HEX}", "Incorrect API key provided: ***"),
        ("https://hooks.slack.com/services/T0/B0/x", "https://hooks.slack.com/services/***"),
        ("record --notify ntfy://topic -- t.py", "record --notify *** -- t.py"),
    ],
)  # fmt: skip
def test_a_secret_in_a_text_is_masked(text, expected):
    assert mask(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "--max_tokens 4096 --tokenizer bert-base-uncased --max-new-tokens=9 --tokens=9000",
        "pad_token_id=50256, eos_token='</s>', mask_token=[MASK], add_bos_token=True",
        "loss_per_token=1234 ms/token: 12.5 hub_token=None hub_token=<HUB_TOKEN>",
        "--use_auth_token --sort_key length --forward_pass 2 --token_file data/tok2024/vocab.json",
        "KeyError: 'api_key'",
        "The token has expired. Missing key: encoder.layer.11.attention.weight",
        "Connection refused: http://localhost:8050",
        f"commit={HEX} tokenizer=/hub/snapshots/{HEX} sigma=0.5 author=me",
        "/data/task-specific-fine-tuning-2024/hf_transformers_checkpoint_latest",
    ],
)
def test_what_is_no_secret_stays_readable(text):
    assert mask(text) == text


def test_settings_are_masked_at_any_depth_and_keep_their_types():
    kept = {"max_tokens": 4096, "tokenizer": "t5", "eos_token": "end", "use_auth_token": True}
    kept |= {"hub_token": None, "label_key": "y", "betas": (0.9, 0.99), "lr": 1e-3}
    settings = kept | {
        "wandb.api_key": "abc",
        "db": {"password": 123456, "port": 5432, "url": "mysql://me:pw@db"},
        "credentials": {"s3": "abc"},
        "COMET_KEY": HEX,
        "args": ["--token", "abc", "--seed", "1"],
    }
    assert mask(settings) == kept | {
        "wandb.api_key": "***",
        "db": {"password": "***", "port": 5432, "url": "mysql://***@db"},
        "credentials": {"s3": "***"},
        "COMET_KEY": "***",
        "args": ["--token", "***", "--seed", "1"],
    }


PIECES = ["token", "--key", "=", ": ", " ", "'", '"', ",", "abc", HEX, "://", "@", "\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_nothing_but_secrets_changes(text):
    assert (masked := mask(text)) == text or "***" in masked


@pytest.mark.parametrize("piece", ["key=", "token=--", "key=<", "key=)", "key ", "key='"])
def test_a_long_text_of_names_is_read_to_its_end(piece):
    """Each name's value is all the rest. Reading that anew for each would take an hour."""
    text = piece * 20_000
    assert mask(f"{text}'' password=abc").endswith("password=***")


def test_a_long_secret_is_masked_to_its_end():
    assert mask(f"token={'a' * 5000} next") == "token=*** next"
