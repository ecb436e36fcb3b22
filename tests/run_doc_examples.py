"""Runs the commands that man pages or Markdown files show, in the working directory.

In a literal block, "$ " starts a command and "> " continues it. The lines that follow, if any, are
what it must print. In a man page, a block after the comment "file NAME" is saved under that name.
Debian has no opt_einsum, so a command that imports it runs only where it is installed, as in CI.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

MDOC_BLOCK = r'^(?:\.\\" file (\S+)\n)?\.Bd -literal[^\n]*\n(.*?)^\.Ed'
MARKDOWN_BLOCK = r"^()```[^\n]*\n(.*?)^```"


def find_blocks(page: Path) -> Iterator[tuple[str, str]]:
    is_markdown = page.suffix == ".md"
    pattern = MARKDOWN_BLOCK if is_markdown else MDOC_BLOCK
    for name, text in re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL):
        plain = text.replace(r"\(aq", "'").replace(r"\(ga", "`").replace(r"\e", "\\")
        yield name, text if is_markdown else plain


def run_block(text: str, environment: dict[str, str]) -> int:
    commands = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    for command, expected in commands:
        if "opt_einsum" in command and not find_spec("opt_einsum"):
            continue
        script = ["bash", "-o", "pipefail", "-c", command.replace("\n> ", "\n")]
        process = subprocess.run(
            script, env=environment, capture_output=True, text=True, check=False
        )
        if process.returncode != 0 or (expected and process.stdout.split() != expected.split()):
            sys.exit(f"$ {command}{process.stdout}{process.stderr}expected output:\n{expected}")
    return len(commands)


def main() -> None:
    with tempfile.TemporaryDirectory() as bin_directory:
        Path(bin_directory, "tnc").symlink_to(Path(sys.argv[1]).resolve())
        path = os.pathsep.join(
            [bin_directory, str(Path(sys.executable).parent), os.environ["PATH"]]
        )
        count = 0
        for page in sys.argv[2:]:
            for name, text in find_blocks(Path(page)):
                if name:
                    Path(name).write_text(text)
                count += run_block(text, {**os.environ, "PATH": path})
    if count == 0:
        sys.exit("no commands were found")


if __name__ == "__main__":
    main()
