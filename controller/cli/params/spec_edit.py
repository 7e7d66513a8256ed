"""The options that give `tiphys what-if` its edit."""

from collections.abc import Callable

import click

from tiphys.controller.audit.whatif.spec_patch import BadPatch, SpecPatch, parse_patch
from tiphys.controller.cli.render.terminal import printable


def _parse_patches(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[SpecPatch]:
    try:
        return [parse_patch(text.encode(errors="surrogateescape"), "the patch") for text in texts]
    except BadPatch as error:
        raise click.BadParameter(printable(str(error))) from None


def _read_patches(_context: click.Context, _option: click.Parameter, files: tuple[str, ...]) -> list[SpecPatch]:
    patches = []
    for file in files:
        try:
            with click.open_file(file, "rb") as source:
                patches.append(parse_patch(source.read(), file))
        except OSError as error:
            raise click.BadParameter(printable(f"cannot read {file}: {error.strerror}")) from None
        except BadPatch as error:
            raise click.BadParameter(printable(str(error))) from None
    return patches


_spec_option = click.option(
    "--spec",
    "files",
    metavar="FILE",
    multiple=True,
    help="An edited Workflow, WorkflowTemplate or ConfigMap. May be repeated.",
)
_patch_file_option = click.option(
    "--patch-file",
    "file_patches",
    metavar="FILE",
    multiple=True,
    callback=_read_patches,
    help="As --patch, from a file. May be repeated.",
)
_patch_option = click.option(
    "--patch",
    "patches",
    metavar="YAML",
    multiple=True,
    callback=_parse_patches,
    help="Only the fields of the spec that change. Templates and steps are found by name. May be repeated.",
)


def edit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `files`, `patches` and `file_patches`."""
    return _spec_option(_patch_option(_patch_file_option(command)))
