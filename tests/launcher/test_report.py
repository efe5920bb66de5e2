"""`--report`, opened in headless Chromium as a user would open it."""

import os
import re
import shutil
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import mcore
from launcher.scale import plots
from mcore.report import Page, timeline
from tests.timing.test_advice import X, magnitudes

webdriver = pytest.importorskip("selenium.webdriver")
wheel_input = pytest.importorskip("selenium.webdriver.common.actions.wheel_input")

WRONG = Path(__file__).parents[1] / "testing/wrong_ops.py"
SCALE = Path(__file__).parents[1] / "testing/projects/scale"
MARKUP = "</script><img src=x onerror=window.ran=1>{{7*7}}"
SCRIPT = f"""\
import numpy as np
import mcore.asc as asc
from tests.kit import gm, ub

@asc.jit
def hasty(x):
    asc.data_copy(ub(), gm(x), 64)  # {MARKUP}
    if RACES:
        asc.abs(ub(), ub(), 64)

X, RACES = np.zeros(64, np.float32), False
hasty[1](X)
RACES = True
hasty[1](X)
"""
DRAWN = """
const t = timelines[0], done = arguments[0];
t.shown.then(async view => {
    await view.ready;
    requestAnimationFrame(() => done(%s));
})"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    switches = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    switches += " disable-component-update disable-sync window-size=1280,1000"
    for switch in switches.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{switch}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('chromium')}")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def opened(browser, tmp_path):
    """Opens the test's report. It must load nothing else, and log no error."""

    def texts(selector):
        found = browser.find_elements("css selector", selector)
        return [each.get_attribute("textContent").strip() for each in found]

    def open_page():
        browser.get((tmp_path / "r.html").as_uri())
        loads = browser.execute_script("return performance.getEntriesByType('resource').length")
        assert loads == 0
        return texts

    yield open_page
    assert browser.get_log("browser") == []


@pytest.fixture(scope="module")
def stalled():
    with mcore.Device(profile=True) as device:
        return device.launch(magnitudes, 1, X, np.zeros_like(X), 2, 2, "first", 32).profile


def once_drawn(browser, expression):
    return browser.execute_async_script(DRAWN % expression)


def point_at(browser, tooltip):
    """Moves the pointer to the middle of the last bar in view whose tooltip starts like this."""
    bars = once_drawn(browser, "t.bars.glyph.source.data")
    start, end = once_drawn(browser, "[t.plot.x_range.start, t.plot.x_range.end]")
    middles = (np.array(bars["left"]) + bars["right"]) / 2
    shown = [text.startswith(tooltip) for text in bars["tooltip"]] & (middles < end)
    bar = np.flatnonzero(shown & (middles > start))[-1]
    x = once_drawn(browser, f"view.frame.x_scale.compute({middles[bar]})")
    y = once_drawn(browser, f"view.frame.y_scale.compute({bars['top'][bar] + 0.2})")
    plot = browser.find_element("css selector", ".plot")
    offset = x - plot.size["width"] / 2, y - plot.size["height"] / 2
    return webdriver.ActionChains(browser).move_to_element_with_offset(plot, *offset)


def page_of(profile):
    return Page("PASS", True, "title", "", launches=[("launch", profile)] * 3).html()


def test_a_click_on_a_wait_leads_to_its_line(browser, opened, stalled, tmp_path):
    (tmp_path / "r.html").write_bytes(page_of(stalled))
    texts = opened()
    assert texts(".launch h2") == [f"launch: an estimated {stalled.time_us:.2f} µs, 3 times"]
    assert "remove the barrier on PIPE_ALL" in texts(".advice")[0]
    assert texts(".map a")[1:3] == ["VECIN queue16 KiB", "VECOUT queue16 KiB"]

    whole = once_drawn(browser, "t.plot.x_range.span")
    assert whole == pytest.approx(stalled.time_us)
    plot = browser.find_element("css selector", ".plot")
    origin = wheel_input.ScrollOrigin.from_element(plot)
    wheel = webdriver.ActionChains(browser).key_down(webdriver.Keys.CONTROL)
    wheel.scroll_from_origin(origin, 0, -400).key_up(webdriver.Keys.CONTROL).perform()
    assert once_drawn(browser, "t.plot.x_range.span") < 0.9 * whole

    point_at(browser, "wait at pipe_barrier").click().perform()
    wait, awaited = texts(".detail b")
    assert "S: wait at pipe_barrier" in wait and awaited.startswith("It waits for AIV 0, V: abs")

    browser.find_element("css selector", ".detail a").click()
    (line,) = texts(":target")
    assert line.endswith("asc.pipe_barrier(ALL)  # first")
    assert texts(":target .stall") == [f"{stalled.stalls[0].saving_us / stalled.time_us:.0%}"]


def test_a_timeline_is_cut_to_size_and_says_so(stalled, monkeypatch):
    whole = page_of(stalled)
    monkeypatch.setattr(timeline, "MAX_SLICES", 20)
    assert b"For size" not in whole and b"For size, only the first" in page_of(stalled)


def test_a_finding_stands_beside_its_source_which_stays_text(browser, opened, command, tmp_path):
    (script := tmp_path / "<b>hasty.py").write_text(SCRIPT)
    status, out, _ = command("run", "--report", "r.html", script)
    texts = opened()
    assert (status, out, texts("#verdict")) == (1, "", ["FAIL"])
    assert "error: pipe-race" in texts(".finding h3")[0] and "<b>hasty.py" in texts("h1")[0]
    load, use = texts(".finding .listing .error")
    assert load.endswith(MARKUP) and use.endswith("asc.abs(ub(), ub(), 64)")
    point_at(browser, "data_copy").click().perform()
    tooltip = "view.views.get_one(t.plot.toolbar.tools.at(-1)).ttmodels.get(t.barRenderer)"
    assert "<b>hasty.py:7" in once_drawn(browser, f"{tooltip}.content.textContent")
    assert texts(".detail code")[0].endswith(MARKUP)
    assert browser.execute_script(
        "return [timelines.length, window.ran, document.images.length]"
    ) == [1, None, 0]


def test_an_operator_shows_its_trail_and_the_lines_that_never_ran(opened, command):
    assert command("--op", f"{WRONG}:CHAIN", "--set", "fault=zero", "--report", "r.html")[0] == 1
    texts = opened()
    origin = texts(".trail .failed")[0]
    assert "the NaN first arose from inf" in origin and "1.0 / largest" in origin
    assert [line.partition("asc.")[2][:4] for line in texts(".missed")] == ["muls", "exp("]


def verdict_of(page):
    """The badge's colour and word, and the headline."""
    pattern = r'id="verdict" class="badge (\w+)">(\w+)<.*?id="headline">(.*?)<'
    return re.search(pattern, Path(page).read_text(), re.DOTALL).groups()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--set", "bug=none"], ("good", "PASS", "no findings")),
        (["--no-arithmetic"], ("neutral", "UNCHECKED", "nothing computed")),
        (["--set", "bug=race", "--check", "warn"], ("warning", "PASS", "1 error that --check")),
    ],
)
@pytest.mark.parametrize("name", ["op", "scale"])
def test_only_a_compared_result_without_errors_is_green(command, scale_op, name, words, expected):
    command(*[name] * (name != "op"), "--op", scale_op, "--cores", 1, *words, "--report", "r.html")
    tone, word, headline = verdict_of("r.html")
    if name == "scale" and tone == "neutral":
        expected = "neutral", "CLEAN", "1 run"
    assert (tone, word) == expected[:2] and expected[2] in headline


def test_a_script_that_fails_says_why_and_the_reruns_of_a_trail_are_no_launches(command):
    Path("s.py").write_text("from tests.testing.wrong_ops import CHAIN\nCHAIN.check()\n")
    assert command("run", "--check", "off", "--report", "r.html", "s.py").status == 1
    assert verdict_of("r.html")[1:] == ("FAIL", "1 launch completed, not checked, exit status 1")
    assert "how y[1, 3] was made" in Path("r.html").read_text()


def test_a_study_shows_its_curves_and_its_fastest_run(browser, opened, command):
    options = "--op", "softmax", "--shape", "64,256", "--cores", "1,2"
    assert command("scale", *options, "--report", "r.html")[0] == 0
    texts, figure = opened(), browser.find_element("id", "figure")
    assert figure.get_property("naturalWidth") > 500
    assert b"Speed-up" in b64decode(figure.get_attribute("src").partition(",")[2])
    assert texts("#results td:first-child") == ["1", "2"]
    assert texts(".launch h2")[0].startswith("The fastest, on 2 cores")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_title_of_the_curves_stays_text():
    title = "算子 $a$ </text>.py"
    svg = ElementTree.fromstring(plots.as_svg(plots._figure(title, 4, 3)))
    assert title in svg.itertext()


def test_check_shows_its_table_and_is_no_pass_without_a_reference(opened, command, build_cache):
    status, out, _ = command("check", SCALE, "--invent", "--cores", 2, "--report", "r.html")
    texts = opened()
    assert (status, texts("#verdict"), texts("#results td")[0]) == (0, ["CLEAN"], "unchecked")
    assert "never ran: scale.cpp:32   if (t.fault == CLOBBER)" in out
    assert "CLOBBER" in texts(".missed")[-1] and not any(
        "Muls" in each for each in texts(".missed")
    )


@pytest.mark.parametrize(
    ("name", "message"), [("op.py", "not the name"), ("missing/r.html", "missing")]
)
def test_a_bad_name_is_refused_before_the_run(command, name, message):
    status, out, err = command("--op", "softmax", "--report", name)
    assert (status, out) == (2, "") and message in err


@pytest.mark.parametrize(
    "words",
    [
        ["--op", "softmax", "--cores", "2"],
        ["scale", "--op", "softmax", "--cores", "1", "2"],
        ["run", "--profile", "quiet.py"],
        ["check", SCALE, "--invent", "--cores", "2"],
    ],
    ids=["op", "scale", "run", "check"],
)
def test_the_page_is_saved_although_nobody_reads_the_output(start, tmp_path, monkeypatch, words):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    (tmp_path / "quiet.py").write_text(SCRIPT.replace("RACES = True", ""))
    at = 1 if words[0] == "run" else len(words)
    process = start(*words[:at], "--report", "r.html", *words[at:])
    process.stdout.close()
    assert process.wait() == 0
    assert b"</html>" in (tmp_path / "r.html").read_bytes()
