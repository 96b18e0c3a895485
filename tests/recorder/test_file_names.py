import pytest

from wattline.recorder.files import files_under


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_a_folder_gives_relative_names_without_hidden_files_or_weights(tmp_path):
    make(tmp_path, "a.log", "val/events", ".git/HEAD", ".env", "ckpt/model.safetensors", "m.PT")
    assert list(files_under([tmp_path])) == ["a.log", "val/events"]


def test_a_file_named_outright_is_always_taken_and_only_once(tmp_path):
    make(tmp_path, ".hidden.log", "a.log")
    paths = [tmp_path / ".hidden.log", tmp_path / "a.log", tmp_path]
    assert list(files_under(paths)) == [".hidden.log", "a.log"]


def test_colliding_names_gain_their_folders(tmp_path):
    make(tmp_path, "x/logs/a.log", "y/logs/a.log", "gpu.csv")
    found = files_under([tmp_path / "x/logs", tmp_path / "y/logs/a.log", tmp_path / "gpu.csv"])
    assert found == {name: tmp_path / name for name in ["x/logs/a.log", "y/logs/a.log", "gpu.csv"]}


def test_a_file_and_a_folder_do_not_share_a_name(tmp_path):
    make(tmp_path, "x/log", "y/log/a")
    assert list(files_under([tmp_path / "x", tmp_path / "y"])) == ["x/log", "y/log/a"]


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing does not exist"):
        files_under([tmp_path / "nothing"])


def test_a_tensorboard_file_keeps_the_folder_that_names_its_split(tmp_path):
    (folder := tmp_path / "validation").mkdir()
    (file := folder / "events.out.tfevents.1").touch()
    assert (
        files_under([file]) == files_under([folder]) == {"validation/events.out.tfevents.1": file}
    )
