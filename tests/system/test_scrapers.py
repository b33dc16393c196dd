"""What CI can check of contrib/scrapers and its page. tests/stores runs the real servers."""

import re

from harness.apt import output
from harness.forwarding import FORWARDER
from harness.paths import ROOT

CONFIGURATIONS = ROOT / "contrib/scrapers"
PAGE = ROOT / "docs/scrapers.md"


def test_prometheus_accepts_its_configuration():
    output("promtool", "check", "config", "--syntax-only", CONFIGURATIONS / "prometheus.yaml")


def test_the_page_links_every_configuration():
    linked = set(re.findall(r"\]\(\.\./contrib/scrapers/(.+?)\)", PAGE.read_text()))
    assert linked == {path.name for path in CONFIGURATIONS.iterdir()} - {"kustomization.yaml"}


def test_the_page_lists_the_forwarders_flags():
    in_help = set(re.findall(r"^  (--[\w.-]+)", output(FORWARDER, "--help"), re.MULTILINE))
    cells = re.findall(r"^\| (`--.*?) \|", PAGE.read_text(), re.MULTILINE)
    assert set(re.findall(r"--[\w.-]+", " ".join(cells))) == in_help
