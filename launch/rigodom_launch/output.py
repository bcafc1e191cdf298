"""What a launch file puts out besides processes: lines in the log, and files for those processes."""

import atexit
import tempfile
from pathlib import Path

from launch.logging import get_logger


def note(message: str) -> None:
    get_logger("rigodom").info(message)


def warn(message: str) -> None:
    get_logger("rigodom").warning(message)


def temporary_file(suffix: str, text: str) -> str:
    """It lasts as long as the launch, since a node that respawns reads it again."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="rigodom_", suffix=suffix, delete=False) as file:
        file.write(text)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
