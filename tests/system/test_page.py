"""The page, in Chromium, against a live exporter. Its figures are checked against the profiles
that the harness decodes by itself. Any message on the console fails a test."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from selenium.webdriver import Keys

from harness.browser import Browser
from harness.exporter import Exporter, wait_for
from harness.interpreters import DEBIAN
from harness.paths import EXPORTER, ROOT
from harness.profile import Profile
from harness.programs import running
from harness.proxy import reverse_proxy
from harness.python_programs import SOURCES
from harness.services import run_as

HOSTILE = '<img src=x onerror="alert(1)">, a\\b & é#'
BROKEN = "it's $(broken)"
ROW = 19  # pixels


@dataclass
class Scene:
    exporter: Exporter
    early: range  # the seconds in which <script> ran, as the service HOSTILE
    late: range  # those of the services `web`, `codec`, `jit` and `lines`
    broken: Path

    def url(self, **view):
        whole = range(self.early.start, self.late.stop)
        return f"{self.exporter.url}/#{urlencode({'range': as_text(whole), **view})}"

    def profile(self, seconds=None, **query):
        seconds = seconds or range(self.early.start, self.late.stop)
        return self.exporter.profile(**{"from": seconds.start, "until": seconds.stop}, **query)


def as_text(seconds):
    return f"{seconds.start}-{seconds.stop}"


def as_range(text):
    return range(*map(int, text.split("-")))


def next_second():
    second = math.ceil(time.time())
    time.sleep(second + 0.02 - time.time())
    return second


def run_until_seen(exporter, service, *command):
    with running(command, env={**os.environ, "OTEL_SERVICE_NAME": service}):
        exporter.wait_for_samples(100, service=service)


@pytest.fixture(scope="module")
def scene(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scene")
    script = shutil.copy(build("spinner.c"), directory / "<script>")
    broken = shutil.copy(build("bare.S", "-nostdlib", "-static"), directory / BROKEN)
    odd, inlined = build("odd_frames.c", "odd_frames.S", "-rdynamic"), build("inlined.c", "-g")
    names = "<script>", BROKEN, DEBIAN.name, odd.name, inlined.name
    exporter = Exporter("--label=node=<b>7", *(f"--target.comm={name}" for name in names))
    try:
        start = next_second()
        run_as(exporter, HOSTILE, script, "1500")
        middle = next_second()
        run_as(exporter, "web", DEBIAN, SOURCES / "scenes.py", "script")
        run_until_seen(exporter, "codec", broken)
        run_until_seen(exporter, "jit", odd, "frame_by_fp", "pc_not_covered")
        run_until_seen(exporter, "lines", inlined)
        wait_for(lambda: exporter.samples(service="lines").within("innermost"))
        yield Scene(exporter, range(start, middle), range(middle, next_second()), broken)
    finally:
        exporter.stop()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, cleanup):
    """It depends on `cleanup`, so that the page is closed before the test's exporters stop."""
    chromium.emulate()
    yield chromium
    chromium.driver.get("about:blank")
    assert chromium.complaints() == []


def expect_only_failed_requests(page):
    page.driver.get("about:blank")
    assert all("Failed to load resource" in message for message in page.complaints())


def view_of(page):
    return dict(parse_qsl(urlsplit(page.driver.current_url).fragment))


def samples_shown(page):
    return int(re.search(r"([\d,]+) samples?", page.text("#summary"))[1].replace(",", ""))


def frame_at(page, across, depth):
    page.point("#canvas", across, ROW * depth + 9)
    return page.text("#tooltip strong")


def colour_at(page, across, depth):
    script = """const canvas = document.querySelector("canvas");
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -Math.round(arguments[0] * canvas.width), -arguments[1]);
        return [...copy.getImageData(0, 0, 1, 1).data]"""
    return page.run(script, across, ROW * depth + 1)


def function_rows(page):
    script = """return [...document.querySelectorAll("#functions tbody tr")].map((row) =>
        [row.querySelector("code"), row.cells[1], row.cells[2]].map((one) => one.textContent))"""
    return page.run(script)


def functions_found(page, text):
    """An interrupt may bring kernel functions that match too."""
    names = {row[0] for row in function_rows(page)}
    assert all(text in name.lower() for name in names)
    return names


def test_every_file_is_served_as_it_stands_under_a_strict_policy(scene):
    for source in (ROOT / "exporter/page/files").iterdir():
        reply = scene.exporter.get("/" if source.name == "index.html" else f"/page/{source.name}")
        assert (reply.status, reply.body) == (200, source.read_bytes())
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none';")
        assert set(re.findall(r"(?<=\w )[^;]+", policy)) == {"'none'", "'self'", "'script'"}
    for path in "/page/", "/page/../meson.build", "/page/main.js/":
        assert scene.exporter.get(path).status == 404


def test_each_failure_reason_has_advice_that_stands_by_itself(scene):
    advice = json.loads(scene.exporter.get("/page/advice.json").body)
    assert set(advice) == scene.exporter.metrics().values_of("unwind_failures_total", "reason")
    del advice["missed_filter"]  # no process has it
    for entry in advice.values():
        assert entry["cause"] and entry["remedy"]
        assert not re.search(r"^The same|^As for|\]\(", entry["remedy"])
    assert advice["ra_failed"]["remedy"] == advice["chunk_not_found"]["remedy"]


def test_the_first_view_is_live_and_shows_names_as_text(page, scene):
    page.open(scene.exporter.url)
    assert page.find("#live").get_attribute("aria-pressed") == "true"
    assert samples_shown(page) == scene.exporter.samples().total
    services = [text.rsplit(" ", 1)[0] for text in page.texts("#services button")]
    assert services[0] == HOSTILE and set(services[1:]) == {"web", "codec", "jit", "lines"}
    assert frame_at(page, 0.01, 1) == HOSTILE
    assert page.text("#host") == "node=<b>7"
    assert page.texts("#kinds > span") == [
        *("Service", "Native", "Inlined", "Python", "JIT", "Kernel", "Unwind failed")
    ]
    assert page.run("return document.querySelectorAll('script, img, b').length") == 2
    origins = page.run("return performance.getEntriesByType('resource').map((one) => one.name)")
    assert all(url.startswith(scene.exporter.url) for url in origins)


def test_the_table_agrees_with_the_profile(page, scene):
    page.open(scene.url(sort="total"))
    samples = scene.profile().samples
    own, total = Counter(), Counter()
    for sample in samples:
        places = [(one.name, one.file or one.module) for one in sample.frames]
        own[places[0]] += 100 * sample.count / samples.total
        total.update(dict.fromkeys(places, 100 * sample.count / samples.total))
    rows = [
        (name, *(float(cell.strip("<>%")) for cell in cells))
        for name, *cells in function_rows(page)
    ]
    assert len(rows) > 20 and [row[2] for row in rows] == sorted(row[2] for row in rows)[::-1]
    for name, *figures in rows[:20]:
        assert pytest.approx(figures, abs=0.1) in [
            [own[k], total[k]] for k in total if k[0] == name
        ]


def test_dragging_chooses_a_range(page, scene):
    page.open(scene.exporter.url)
    page.drag("#plot", 0.9, 0.0)
    assert page.find("#live").get_attribute("aria-pressed") == "false"
    assert samples_shown(page) == scene.profile(as_range(view_of(page)["range"])).samples.total

    page.open(scene.url(range=as_text(scene.early)))
    page.run(
        "getSelection().selectAllChildren(document.querySelector('h2:not(:empty)'))"
    )  # no reload
    band, plot = page.find("#band-range").rect, page.find("#plot").rect
    start, end = (
        (band["x"] + band["width"] * at - plot["x"]) / plot["width"] for at in (0.1, 0.45)
    )
    page.drag("#plot", start, end)
    chosen = as_range(view_of(page)["range"])
    assert chosen.start == scene.early.start and chosen.stop < scene.early.stop
    assert samples_shown(page) == scene.profile(chosen).samples.total
    assert frame_at(page, 0.99, 1) == HOSTILE
    page.click("#live")
    assert view_of(page) == {}


def test_zoom_and_search_are_shared_by_the_url(page, scene):
    page.open(scene.exporter.url)
    depth = next(depth for depth in range(2, 9) if frame_at(page, 0.01, depth) == "main")
    page.press("#canvas", 0.01, ROW * depth + 9)
    in_main = scene.profile(comm="<script>").samples.within("main")
    assert samples_shown(page) == in_main.total
    assert {"a", "b"} <= {row[0] for row in function_rows(page)}

    page.type("body", "/")
    page.driver.switch_to.active_element.send_keys("MAI")
    assert functions_found(page, "mai") >= {"main"}
    assert page.text("mark") == f"Found: {in_main.total / scene.profile().samples.total:.1%}"
    assert set(view_of(page)) == {"range", "zoom", "search"}

    def looks():
        picture = page.run("return document.querySelector('canvas').toDataURL()")
        return page.text("#profile"), page.find("#search").get_attribute("value"), picture

    page.point("header", 0.5)
    before = looks()
    page.open(page.driver.current_url)
    assert looks() == before
    assert colour_at(page, 0.5, depth)[3] > 2 * colour_at(page, 0.5, depth + 1)[3], "not faded"
    page.click("#unzoom")
    assert samples_shown(page) == scene.profile().samples.total
    page.driver.back()
    wait_for(lambda: samples_shown(page) == in_main.total)


def test_a_comparison_shows_what_came_and_what_went(page, scene):
    page.open(scene.url(range=as_text(scene.late)))
    page.click("#compare")
    assert as_range(view_of(page)["baseline"]).stop == scene.late.start
    page.drag("#plot", 0.0, 0.99)
    assert as_range(view_of(page)["baseline"]).stop > scene.late.start
    assert view_of(page)["range"] == as_text(scene.late)

    page.open(scene.url(range=as_text(scene.late), baseline=as_text(scene.early)))
    sides = [scene.profile(seconds) for seconds in (scene.early, scene.late)]
    cores = [float(text) for text in re.findall(r"[\d.]+", page.text("#summary strong"))]
    assert cores == pytest.approx([one.cpu_seconds / one.duration for one in sides], abs=0.006)
    for across in 0.01, 0.9:
        red, _, blue, _ = colour_at(page, across, 1)
        assert (blue > red) == (frame_at(page, across, 1) == HOSTILE)
    changes = {name: total[0] for name, _, total in function_rows(page)}
    assert (changes["b"], changes["spin"]) == ("\N{MINUS SIGN}", "+")
    page.click("#compare")
    assert samples_shown(page) == sides[1].samples.total


def test_filters_reach_the_timeline_the_graph_and_the_download(page, scene):
    page.open(scene.url())
    page.click("#services button", "<img")
    expected = scene.profile(comm="<script>").samples
    assert samples_shown(page) == expected.total and len(page.texts("#services button")) == 1

    page.click("#download-range")
    (saved,) = wait_for(lambda: list(page.downloads.glob("*.pb.gz")))
    assert list(Profile(saved.read_bytes()).samples) == list(expected)

    page.click("#processes-tab")
    assert page.texts("#processes td a") == ["<script>"]
    page.click("#profile-tab")
    page.click(".chip")
    assert "node" in page.texts("#filter-label")[0]
    page.type("#filter-label", "comm")
    page.click("#filter-value")
    wait_for(lambda: "<script>" in page.find("#filter-values").get_attribute("textContent"))
    page.type("#filter-value", f"{BROKEN},<script>", Keys.ENTER)
    assert samples_shown(page) == expected.total + scene.profile(service="codec").samples.total
    page.type("#filter-value", "nothing", Keys.ENTER)
    assert "matches the filters" in page.text("#empty") and not page.texts("#graphs")


def test_interpreter_frames_are_there_on_request(page, scene):
    page.open(scene.url(search="_PyEval_EvalFrameDefault"))
    before = page.text("mark")
    page.click("#interpreter")
    shown = scene.profile(interpreter="show").samples
    share = shown.within("_PyEval_EvalFrameDefault").total / shown.total
    assert page.text("mark") == f"Found: {share:.1%}" != before


def test_processes_say_why_stacks_fail_and_what_to_do(page, scene):
    page.open(scene.url())
    page.click("#notes a", "Why did")
    rows = page.texts("#processes tbody")
    assert any(re.match(r"<script> .* Native [\d,]+ (100|>?99)\.\d%", row) for row in rows)
    assert any(re.match(r"python3.11 .* web CPython", row) for row in rows)
    (row,) = [row for row in rows[:2] if row.startswith(BROKEN)]
    assert "chunk_not_found" in row and "Build with -fasynchronous-unwind-tables" in row

    (command,) = [text for text in page.texts(".command") if "broken" in text]
    words = shlex.split(command)
    assert words[:3] == ["pprof_exporter", "inspect", str(scene.broken)]
    assert b"spin" in subprocess.check_output([EXPORTER, *words[1:]])

    page.click("#processes a", BROKEN)
    assert frame_at(page, 0.5, 2) == "[unwind failed: chunk_not_found]"
    assert samples_shown(page) == scene.profile(service="codec").samples.total


def test_the_keyboard_is_enough(page, scene):
    page.open(scene.url(range=as_text(scene.early)))
    page.type("#plot", Keys.SHIFT, Keys.RIGHT)
    longer = as_range(view_of(page)["range"])
    assert longer.start == scene.early.start and longer.stop > scene.early.stop
    page.type("#plot", Keys.RIGHT)
    moved = as_range(view_of(page)["range"])
    assert moved.start > longer.start and len(moved) == len(longer)
    page.type("#plot", Keys.ESCAPE)
    assert view_of(page) == {}

    page.open(scene.url())
    page.type("#flame", Keys.DOWN, Keys.RIGHT)
    second = page.text("#tooltip strong")
    page.type("#flame", Keys.ENTER)
    assert samples_shown(page) == scene.profile(service=second).samples.total
    page.type("#flame", Keys.ESCAPE)
    page.type("#functions td button", Keys.ENTER)
    assert view_of(page).keys() == {"range", "search"} and view_of(page)["search"] == '"b"'
    assert page.driver.switch_to.active_element.get_attribute("aria-pressed") == "true"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_readable_and_fits_a_narrow_window(page, scene, scheme):
    page.emulate(360, 700, scheme)
    for view in {"baseline": as_text(scene.early)}, {"tab": "processes"}:
        page.open(scene.url(**view, **{"label.comm": f"<script>,{BROKEN}"}))
        assert page.run("const all = document.body; return all.scrollWidth <= all.clientWidth")

    def luminance(name):
        text = page.run(f"return getComputedStyle(document.body).getPropertyValue('--{name}')")
        red, green, blue = ((byte / 255) ** 2.2 for byte in bytes.fromhex(text[1:]))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    fills = "service native inlined python jit kernel marker failed unchanged more less"
    pairs = [("frame-text", fill) for fill in fills.split()]
    pairs += [(ink, "panel") for ink in ("text", "quiet", "accent", "baseline", "bad")]
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5, pair
    assert (luminance("panel") > 0.5) == (scheme == "light")


@pytest.mark.parametrize(
    ("view", "selector", "text"),
    [
        ({"range": "1000-2000"}, "#error", "that time has expired"),
        ({"label.<b>": "x"}, "#error", "<b>: unknown key"),
        ({"zoom": "gone"}, "#notes", "is not in this profile"),
        ({"range": "9-x", "last": "constructor", "sort": "?", "tab": "?"}, "#summary", "samples"),
    ],
)
def test_a_stale_or_damaged_link_is_explained(page, scene, view, selector, text):
    page.open(scene.url(**view))
    assert text in page.text(selector)
    if selector == "#error":
        page.click("#start-over")
        wait_for(lambda: page.texts("#graphs") and not page.texts("#error"))
        expect_only_failed_requests(page)


def test_an_idle_host_fills_in_and_an_outage_is_shown(page, start_exporter, spinner):
    exporter = start_exporter("--target.comm=spinner")
    page.open(exporter.url)
    assert page.text("#empty h2") in ("No history yet", "No samples")
    subprocess.run([spinner, "100"], check=True)
    total = exporter.samples().total
    wait_for(lambda: page.texts("#graphs") and samples_shown(page) == total, seconds=70)
    exporter.stop()
    wait_for(lambda: "does not answer" in page.text("#error"), seconds=70)
    assert samples_shown(page) == total
    expect_only_failed_requests(page)


def test_behind_a_token_and_a_path_prefix(page, start_exporter, cleanup, spinner, tmp_path):
    (tmp_path / "token").write_text(token := "0123456789abcdef0123")
    exporter = start_exporter(f"--web.bearer-token-file={tmp_path}/token", "--target.comm=spinner")
    subprocess.run([spinner, "1000"], check=True)
    next_second()
    url = cleanup.enter_context(reverse_proxy(exporter))
    page.open(url.replace("//", f"//anyone:{token}@"))
    assert samples_shown(page) == exporter.samples().total
    page.press("#canvas", 0.5, ROW + 9)
    assert "zoom" in view_of(page)
    page.click("#processes-tab")
    assert page.texts("#processes td a") == ["spinner"]


def test_whoever_is_refused_is_told_why(page, scene, cleanup):
    page.open(cleanup.enter_context(reverse_proxy(scene.exporter, host="node7.example")))
    refusal = scene.exporter.get("/debug/timeline", headers={"Host": "node7.example"})
    assert refusal.status == 403 and page.text("#error-text") == refusal.body.decode().strip()
    assert not page.texts("#timeline, #profile")
    expect_only_failed_requests(page)


def test_a_search_scrolls_down_a_deep_stack(page, start_exporter, build):
    exporter = start_exporter("--target.comm=shapes")
    run_until_seen(exporter, "deep", build("shapes.c"), "depth_900")
    next_second(), next_second()
    page.open(exporter.url)
    page.type("#search", "no such function")
    assert page.text("mark") == "Not found"
    page.open(f'{exporter.url}/#search="leaf"')
    rows = page.find("#canvas").rect["height"] / ROW
    row = next(rows - up for up in range(1, 8) if frame_at(page, 0.1, rows - up) == "leaf")
    page.press("#canvas", 0.1, ROW * row + 9)
    page.open(page.driver.current_url)
    assert "zoom" in view_of(page) and not page.text("#notes").startswith("The frame")
    assert samples_shown(page) == exporter.samples().within("recurse", "leaf").total


def test_16000_stacks_and_then_more(page, start_exporter, spawn, build):
    """`pytest -s` shows the times. Over its budget, a profile has fewer stacks to draw."""
    exporter = start_exporter("--target.comm=maze", hz=1000)

    def add_stacks(count):
        mazes = [spawn(build("maze.c"), "40", str(count // 2)) for _ in range(2)]
        assert [maze.wait() for maze in mazes] == [0, 0]
        next_second()
        page.open(exporter.url)
        return exporter.samples()

    samples = add_stacks(15_300)
    assert len(samples) > 14_000 and samples_shown(page) == samples.total
    names = [frame_at(page, 0.002, depth) for depth in range(2, 9)]
    page.press("#canvas", 0.002, ROW * 8 + 9)
    assert samples_shown(page) == samples.within(*names).total
    page.click("#unzoom")
    page.type("#search", "west")
    assert functions_found(page, "west") >= {"west"}
    for entry in page.run("return performance.getEntriesByType('measure')"):
        print(f"{len(samples)} stacks, {entry['name']}: {entry['duration']:.0f} ms")

    samples = add_stacks(max(17_000 - len(samples), 0))
    assert samples_shown(page) == samples.total and "is trimmed" in page.text("#notes")
