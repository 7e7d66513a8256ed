"""`kubectl tiphys`. kubectl runs any program on the PATH that is named `kubectl-tiphys`."""

from tiphys.controller.cli.main import main as tiphys


def main() -> None:
    tiphys(prog_name="kubectl tiphys")
