"""The build backend: meson-python, once scripts/wheel-setup.sh has found what the build needs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mesonpy
from mesonpy import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

SETUP = Path(__file__).resolve().parent.parent / "scripts/wheel-setup.sh"


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    given = (config_settings or {}).get("setup-args", [])
    options = [given] if isinstance(given, str) else given
    with tempfile.TemporaryDirectory() as scratch:
        found = subprocess.run(["bash", SETUP, sys.executable, scratch, *options], stdout=subprocess.PIPE, check=False)
        if found.returncode != 0:
            sys.exit(found.returncode)
        os.environ["PATH"] = os.fsdecode(found.stdout).rstrip("\n")
        return mesonpy.build_wheel(wheel_directory, config_settings, metadata_directory)
