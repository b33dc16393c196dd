"""Fetches Debian's packages from the system's mirror, without installing them."""

import hashlib
import os
import shutil
import subprocess

from harness.paths import CACHE


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def mirror_of(archive):
    """A minimal system lists only Debian itself, whose mirror has the other archives beside it."""
    for label in archive, "Debian":
        if found := output("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"):
            return found.split()[0].rstrip("/") + archive.removeprefix(label).lower()
    raise LookupError("apt knows no mirror of Debian: run apt-get update")


def private_apt(directory, archive, kind, suite, architecture="amd64"):
    """Updates the lists of one suite, and returns the options with which apt uses them."""
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (directory / "sources.list").write_text(f"{kind} {mirror_of(archive)} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "/nonexistent",
        "Dir::State::Lists": directory / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": directory,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",
    }
    options = [f"-o{key}={value}" for key, value in settings.items()]
    output("apt-get", *options, "update")
    return options


def unpacked(name, *packages, architecture=None):
    """A tree of these packages and what they need: all of it for another architecture, else what
    this system lacks. No script of theirs runs, so no server is started."""
    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:8]
    directory = CACHE / name
    if (directory / digest).exists():
        return directory / digest
    archives, partial = directory / "archives", directory / "partial"
    shutil.rmtree(archives, ignore_errors=True)
    (archives / "partial").mkdir(parents=True)
    if architecture:
        apt = private_apt(directory, "Debian", "deb", "bookworm", architecture)
    else:
        apt = [f"-oDir::Cache::Archives={archives}", "-oAPT::Sandbox::User=root"]
    download = "install", "-y", "--download-only", "--reinstall", "--no-install-recommends"
    output("apt-get", *apt, "-oDebug::NoLocking=1", *download, *packages)
    for package in archives.glob("*.deb"):
        output("dpkg-deb", "-x", package, partial)
    for link in partial.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(f"{partial}{target}", link.parent))
    shutil.rmtree(archives)
    return partial.rename(directory / digest)
