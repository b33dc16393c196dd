"""Fetches packages of other Debian releases from the system's mirror, with a state of its own."""

import subprocess


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def private_apt(directory, archive, kind, suite):
    """Updates the lists of one suite, and returns the options with which apt uses them."""
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    targets = output("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {archive}")
    (directory / "sources.list").write_text(f"{kind} {targets.split()[0]} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "/nonexistent",
        "Dir::State::Lists": directory / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": directory,
        "APT::Sandbox::User": "root",
    }
    options = [f"-o{key}={value}" for key, value in settings.items()]
    output("apt-get", *options, "update")
    return options
