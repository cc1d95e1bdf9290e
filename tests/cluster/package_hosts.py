"""A system on which dpkg may install, without a change to the real one; and the release's package."""

import re
import shutil
from pathlib import Path

from harness import ROOT, Output, run

# No process outlives the pid namespace, and an empty /run hides the real systemd.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
OVERLAID = ("etc", "usr", "var")
ENTER = f"""
for name in {" ".join(OVERLAID)}; do
    mount -t overlay -o "lowerdir=/$name,upperdir=$1/$name,workdir=$1/$name.work" overlay "/$name"
done
mount -t tmpfs tmpfs /run
cd /
bash -ec "$2" bash "${{@:3}}"
"""


class PackageHost:
    """Its changes to /etc, /usr and /var last from one command to the next, in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name in OVERLAID:
            (folder / name).mkdir(parents=True)
            (folder / f"{name}.work").mkdir()

    @staticmethod
    def why_unavailable() -> str:
        return run(*ISOLATED, "true", code=None).stderr

    def shell(self, script: str, *arguments: object, stdin: bytes = b"") -> Output:
        return run(*ISOLATED, "bash", "-ec", ENTER, "bash", self.folder, script, *arguments, stdin=stdin,
                   env={"PATH": "/usr/bin:/usr/sbin"})

    def dpkg(self, *words: object) -> None:
        """Fails if it has a question. Triggers would only spend time on the index of the manuals."""
        self.shell('dpkg --no-triggers --force-unsafe-io "$@"', *words)


def release_package(folder: Path) -> Path | None:
    """Made by the release's own script, from the programs that scripts/build-release keeps."""
    script = ROOT / "scripts/build-release"
    built = run(script, code=None, timeout=1800)
    if built.returncode == 5:
        return None
    assert built.returncode == 0, built.stderr
    (commit,) = re.findall(r"^commit=(\w+)$", script.read_text(), re.M)
    folder.mkdir()
    run("tar", "-x", "-C", folder, stdin=run("git", "-C", ROOT, "archive", commit).stdout)
    run("meson", "setup", folder / "build", folder)
    for program in ("sheep", "collie"):
        shutil.copy(Path(built.text.strip()) / program, folder / "build" / program)
    for step in ("build", "install-packages"):
        (folder / "scripts" / step).write_text("#!/bin/sh\n")
    packed = run(folder / "scripts/package", folder, env={"SHEEPFOLD_BUILD": str(folder / "build")})
    return Path(packed.text.strip())
