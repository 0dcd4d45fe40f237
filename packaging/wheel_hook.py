"""Puts an installation of Brine into the wheel, so that pip makes it bin/brine and lib/brine."""

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        subprocess.run(
            [root / "scripts/build", *shlex.split(os.environ.get("CMAKE_ARGS", ""))],
            env=os.environ | {"BUILD_TARGET": "installed_files"},
            check=True,
        )
        self.scratch = tempfile.TemporaryDirectory()
        prefix = Path(self.scratch.name, "prefix")
        self.install(prefix)
        if subprocess.run([root / "packaging/bundle-libraries", prefix]).returncode == 0:
            system = "manylinux_" + platform.libc_ver()[1].replace(".", "_")
        else:
            self.app.display_warning("This wheel will need the libraries of this machine.")
            shutil.rmtree(prefix)
            self.install(prefix)
            system = "linux"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{system}_{platform.machine()}"
        build_data["shared_scripts"] = {str(prefix / "bin/brine"): "brine"}
        build_data["shared_data"] = {str(prefix / name): name for name in ("lib/brine", "share")}

    def install(self, prefix: Path) -> None:
        build_dir = Path(self.root, os.environ.get("BUILD_DIR") or "build")
        subprocess.run(["cmake", "--install", build_dir, "--strip", "--prefix", prefix], check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
