"""A folder's `wattline.yaml`, which holds options so that they travel with the logs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from wattline.data_loaders.choices import Choices
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.config_file import OPTIONS_FILE
from wattline.store.errors import StoreError
from wattline.store.file_names import checked_path
from wattline.store.options import given
from wattline.store.options.given import Answers, ChoicesByGlob, choices_for, merged
from wattline.store.options.layout import Layout, parse_layout

Opener = Callable[[str], BinaryIO]  # opens one of a folder's files by its name


class FolderOptions:
    """What each `wattline.yaml` among a folder's files says of those beside and below it."""

    def __init__(self, names: Iterable[str], open_file: Opener) -> None:
        found = sorted((it for it in names if it.rpartition("/")[2] == OPTIONS_FILE), key=len)
        self.files: set[str] = set()  # those, and the mappings that they name

        def open_own(name: str) -> BinaryIO:
            self.files.add(name)
            return open_file(name)

        self._by_folder = {it.removesuffix(OPTIONS_FILE): _read(it, open_own) for it in found}

    @classmethod
    def among(cls, files: Mapping[str, Path]) -> "FolderOptions":
        return cls(files, lambda name: files[name].open("rb"))

    @classmethod
    def beside(cls, log: Path) -> "FolderOptions":
        names = [OPTIONS_FILE] if log.is_file() and (log.parent / OPTIONS_FILE).is_file() else []
        return cls(names, lambda name: (log.parent / name).open("rb"))

    def choices(self, name: str, by_glob: ChoicesByGlob) -> Choices:
        """A deeper folder's options override those above, and `by_glob` overrides them all."""
        choices = Choices()
        for folder, own in self._by_folder.items():
            if name.startswith(folder):
                choices = merged(choices, choices_for(name.removeprefix(folder), own.by_glob))
        return merged(choices, choices_for(name, by_glob))

    def layouts(self, layout: Layout | None) -> dict[str, Layout]:
        """Return each layout by the folder that it describes. A given one replaces them all."""
        stated = {folder: own.layout for folder, own in self._by_folder.items() if own.layout}
        return {"": layout} if layout else stated

    def layout(self, name: str, layout: Layout | None) -> tuple[str, Layout]:
        """Return the layout that covers a file, if any, after the folder that it describes."""
        above = [it for it in self.layouts(layout).items() if name.startswith(it[0])]
        return above[-1] if above else ("", ())

    def project(self, name: str) -> str | None:
        """Return the project that the nearest `wattline.yaml` above a file names."""
        above = [own.project for folder, own in self._by_folder.items() if name.startswith(folder)]
        return next(filter(None, reversed(above)), None)


def choices_by_file(
    files: Mapping[str, Path], by_glob: ChoicesByGlob, opened: Sequence[Path] = ()
) -> dict[str, Choices]:
    """Return how each file is read. A log among the `opened` paths takes the options beside it."""
    own = FolderOptions.among(files)
    beside = {it.resolve(): FolderOptions.beside(it).choices(it.name, {}) for it in opened}
    found = {name: own.choices(name, by_glob) for name in files}
    for name, path in files.items() if any(it != Choices() for it in beside.values()) else ():
        found[name] = merged(beside.get(path.resolve(), Choices()), found[name])
    return found


def _read(name: str, open_file: Opener) -> Answers:
    # Imported here, since most folders have no such file.
    from wattline.data_loaders.mapping import yaml_nodes as nodes
    from wattline.data_loaders.mapping.yaml_form import mapping_in

    try:
        known = ("set", "mapping", "layout", "project")
        said = nodes.entries(nodes.parse_yaml(given.read_yaml_text(open_file(name))), known)
        project = nodes.text_of(said["project"]).strip() if "project" in said else ""
        templates = [said["layout"]] if "layout" in said else []
        if templates and templates[0].tag.endswith(":seq"):
            templates = templates[0].value
        layout = parse_layout("\n".join(map(nodes.text_of, templates)))
        mapping, settings = None, []
        if (node := said.get("mapping")) and isinstance(node.value, str):
            try:  # an uploaded or watched folder must not name a file outside itself
                path = checked_path(name.removesuffix(OPTIONS_FILE) + node.value.removeprefix("./"))
                mapping = given.read_mapping(open_file(path), path)
            except (KeyError, OSError, StoreError):
                raise nodes.fault(node, f"This folder has no file {node.value!r}.") from None
        elif node:
            mapping = mapping_in(node)
        for item, text in nodes.settings_in(said["set"]) if "set" in said else ():
            try:
                given.parse_settings([text])
            except LoadError as error:
                raise nodes.fault(item, error) from None
            settings.append(text)
    except LoadError as error:
        raise StoreError(f"{name}: {error}") from None
    return Answers(layout, project, by_glob=given.parse_settings(settings, mapping))
