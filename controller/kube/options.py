"""How an operator has set the controller up."""

from dataclasses import dataclass
from pathlib import Path

from controller.model.events import Settings


@dataclass(frozen=True)
class Options:
    log: Path
    configmap: str
    executor_image: str
    finalizer: bool
    always_wrap: bool
    output_lines: int
    settings: Settings
