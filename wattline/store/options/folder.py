"""A folder's `wattline.yaml`, which holds reading options so that they travel with the logs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.config_file import OPTIONS_FILE
from wattline.store.errors import StoreError
from wattline.store.file_names import checked_path
from wattline.store.options.given import (
    ChoicesByGlob,
    choices_for,
    merged,
    parse_settings,
    read_mapping,
    read_yaml_text,
)

Opener = Callable[[str], BinaryIO]  # opens one of a folder's files by its name


class FolderOptions:
    """What each `wattline.yaml` among a folder's files says of those beside and below it."""

    def __init__(self, names: Iterable[str], open_file: Opener) -> None:
        found = sorted((it for it in names if it.rpartition("/")[2] == OPTIONS_FILE), key=len)
        self._by_folder = {it.removesuffix(OPTIONS_FILE): _read(it, open_file) for it in found}

    def choices(self, name: str, by_glob: ChoicesByGlob) -> Choices:
        """A deeper folder's options override those above, and `by_glob` overrides them all."""
        choices = Choices()
        for folder, own in self._by_folder.items():
            if name.startswith(folder):
                choices = merged(choices, choices_for(name.removeprefix(folder), own))
        return merged(choices, choices_for(name, by_glob))


def choices_by_file(
    files: Mapping[str, Path], by_glob: ChoicesByGlob, opened: Sequence[Path] = ()
) -> dict[str, Choices]:
    """Return how each file is read. A log among the `opened` paths takes the options beside it."""

    def open_file(name: str) -> BinaryIO:
        return files[name].open("rb")

    own = FolderOptions(files, open_file)
    beside = {path.resolve(): choices for path in opened if (choices := _beside(path))}
    found = {name: own.choices(name, by_glob) for name in files}
    for name, path in files.items() if beside else ():
        found[name] = merged(beside.get(path.resolve(), Choices()), found[name])
    return found


def _beside(log: Path) -> Choices | None:
    if not (log.is_file() and (log.parent / OPTIONS_FILE).is_file()):
        return None
    options = FolderOptions([OPTIONS_FILE], lambda name: (log.parent / name).open("rb"))
    return options.choices(log.name, {})


def _read(name: str, open_file: Opener) -> ChoicesByGlob:
    # Imported here, since most folders have no such file.
    from wattline.data_loaders.mapping import yaml_nodes as nodes
    from wattline.data_loaders.mapping.yaml_form import mapping_in

    try:
        given = nodes.entries(nodes.parse_yaml(read_yaml_text(open_file(name))), ("set", "mapping"))
        mapping, settings = None, []
        if (node := given.get("mapping")) and isinstance(node.value, str):
            try:  # an uploaded or watched folder must not name a file outside itself
                path = checked_path(name.removesuffix(OPTIONS_FILE) + node.value.removeprefix("./"))
                mapping = read_mapping(open_file(path), path)
            except (KeyError, OSError, StoreError):
                raise nodes.fault(node, f"This folder has no file {node.value!r}.") from None
        elif node:
            mapping = mapping_in(node)
        for item, text in nodes.settings_in(given["set"]) if "set" in given else ():
            try:
                parse_settings([text])
            except LoadError as error:
                raise nodes.fault(item, error) from None
            settings.append(text)
    except LoadError as error:
        raise StoreError(f"{name}: {error}") from None
    return parse_settings(settings, mapping)
