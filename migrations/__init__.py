"""The log's schemas as SQL scripts, one folder for each database. A script's number is the schema that it leads to."""

from importlib import resources


def migration_scripts(database: str) -> dict[int, str]:
    """By number, in order. The first is the baseline, which creates the oldest supported schema from nothing."""
    files = resources.files(__name__).joinpath(database).iterdir()
    scripts = {int(file.name.partition("_")[0]): file.read_text() for file in files if file.name.endswith(".sql")}
    return dict(sorted(scripts.items()))
