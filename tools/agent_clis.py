"""Installs the coding agents' CLIs that `make test-agents` runs, into `.tools/agent-clis`."""

import platform
from pathlib import Path

from .install import download, once

_PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "@google/gemini-cli@0.72.0",
)


def install() -> Path:
    """The folder that holds `claude`, `codex` and `gemini`."""

    def build(folder: Path) -> None:
        quietly = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock")
        download("The CLIs", "npm", "install", "--prefix", folder, *quietly, *_PACKAGES)
        modules = folder / "node_modules"
        programs = folder / "bin"
        programs.mkdir()
        for name in ("codex", "gemini"):
            (programs / name).symlink_to(modules / ".bin" / name)
        # Its install script, which we do not run, would make this link.
        machine = "arm64" if platform.machine() == "aarch64" else "x64"
        native = modules / "@anthropic-ai" / f"claude-code-linux-{machine}" / "claude"
        (programs / "claude").symlink_to(native.resolve(strict=True))

    return once("agent-clis", " ".join(_PACKAGES), build) / "bin"


if __name__ == "__main__":
    install()
