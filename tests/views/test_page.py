"""The report, opened in Chromium with no network."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scenes import cluster, invoke, lda, steps

import simmodel
from simmodel.spec.units import show_bytes, show_seconds

STORED = Path(__file__).parents[1] / "stored"
SECONDS = {"µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}
HOSTILE = '<img src=x onerror="document.title=1"><a href="x">&amp;</a><!--</script></title>%{x}'
LEAN = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI",
]
"""They spare the processor what no test looks at."""


@pytest.fixture(scope="module")
def opened():
    """Opens a file, and checks what must hold of every page."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=LEAN)
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 100})
        complaints, asked = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: asked.append(request.url))

        def open_page(path):
            if page.url == path.as_uri():
                return page
            complaints.clear()
            asked.clear()
            page.goto(path.as_uri(), timeout=240_000)
            page.wait_for_selector("body[data-drawn]", timeout=240_000)
            assert complaints == []
            assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [page.url]
            marks = "c => c.querySelectorAll('.point, .js-line, .hm image').length"
            assert all(page.locator(".chart").evaluate_all(f"all => all.map({marks})"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 1200
            return page

        yield open_page
        browser.close()


def chart(page, selector):
    """Its traces by name, as plotly holds them, and the seconds in a unit of its time axis."""
    read = "c => [c.data, [c.layout.xaxis, c.layout.yaxis].map(axis => axis.title?.text ?? '')]"
    traces, titles = page.locator(f"{selector} .chart").first.evaluate(read)
    units = [size for name, size in SECONDS.items() if any(f"({name})" in t for t in titles)]
    return {trace.get("name", trace["type"]): trace for trace in traces}, *units[:1]


def column(page, selector, heading):
    """A table's exact values."""
    place = page.locator(f"{selector} th").all_text_contents().index(heading) + 1
    cells = page.locator(f"{selector} td:nth-child({place})")
    return cells.evaluate_all("all => all.map(cell => +cell.dataset.value)")


def saved(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus):
    """A folder with a result that has every panel and the worst of names, and with its page."""
    folder = tmp_path_factory.mktemp("trained")
    on = cluster(4, kind="tree", nodes_per_switch=2, uplink="1 MB/s") | {"assumptions": [HOSTILE]}
    scenario = lda("A", 4, on, data=str(corpus), iterations=2, evaluate_every=1)
    text = simmodel.simulate(scenario, numerics=True, explain=True).to_json()
    for old, new in (("switch0", HOSTILE), ("node1", "<b>&amp;</b>")):
        text = text.replace(f'"{old}"', json.dumps(new))
    (folder / "result.json").write_text(json.dumps(json.loads(text) | {"name": HOSTILE}))
    assert invoke("report", ".", "--out", "page.html", cwd=folder).returncode == 0
    return folder


def test_names_from_users_files_stay_text(opened, trained):
    page = opened(trained / "page.html")
    assert page.title() == f"{HOSTILE} · simmodel"
    assert page.locator("h1").text_content() == HOSTILE
    assert page.locator("main img, main a[href], main svg a[*|href]").count() == 0
    assert HOSTILE in page.locator(".notes").text_content()
    assert HOSTILE in page.locator(".network table").text_content()
    assert "<b>&amp;</b>" in page.locator(".network .textpoint").all_text_contents()


def test_a_results_figures_are_those_of_its_json(opened, trained):
    result, page = saved(trained), opened(trained / "page.html")
    answer = page.locator(".answer p").all_text_contents()
    assert show_seconds(result["seconds"]) in answer[0]
    assert answer[1:] == [result["bottleneck"], result["critical_path"]["summary"]]
    assert show_bytes(result["bytes_sent"]) in page.locator(".tiles b").all_text_contents()
    assert chart(page, ".path")[0]["bar"]["x"] == [
        part["seconds"] for part in result["critical_path"]["parts"]
    ]
    split, unit = chart(page, ".split")
    for name, key in (("compute", "compute"), ("wait", "wait"), ("locks", "lock_wait")):
        expected = [worker[f"{key}_seconds"] for worker in result["workers"]]
        assert np.multiply(split[name]["y"], unit) == pytest.approx(expected)
    cells = chart(page, ".timeline")[0]["heatmap"]["z"]
    assert [row.count(0) for row in cells] == [
        r.lower().count("c") for r in result["timeline"]["rows"]
    ]
    sent = np.nan_to_num(np.array(chart(page, ".traffic")[0]["heatmap"]["z"], float))
    assert sent * 1e3 == pytest.approx(np.array(result["traffic"]["bytes"]))
    network = chart(page, ".network")[0]
    assert (len(network["nodes"]["x"]), len(network["switches"]["x"])) == (4, 3)
    assert "root" in network["cables"]["hovertext"][0]
    assert column(page, ".network", "utilization") == [
        n["utilization"] for n in result["links"][:10]
    ]
    assert chart(page, ".locks")[0]["bar"]["x"][0] == result["locks"][0]["wait_seconds"]
    (curve,) = chart(page, ".quality")[0].values()
    assert curve["y"] == [point["log_likelihood_per_token"] for point in result["curve"]]


def test_the_figures_of_plans_sweeps_and_validations_are_those_of_their_json(opened, tmp_path):
    on = cluster(16)
    on["nodes"][0]["price_per_hour"] = 1
    scenario = steps(on, {"compute": {"total": "80 s"}}, {"allreduce": "20 MB"})
    vary = {"strategy.workers": "1..32x2", "cluster.network.bandwidth": ["1 MB/s", "10 MB/s"]}
    simmodel.sweep(scenario, vary, out=tmp_path / "the <b>sweep", jobs=1)
    simmodel.plan(scenario, vary, minimize="cost", deadline="30 s", out=tmp_path / "plan", jobs=1)
    simmodel.report(tmp_path, STORED / "validation-1.json", out=tmp_path / "all.html")
    sweep, plan = saved(tmp_path / "the <b>sweep"), saved(tmp_path / "plan")
    page = opened(tmp_path / "all.html")

    assert " ".join(page.locator("#s0 .answer p").all_text_contents()) == plan["answer"]
    frontier, unit = chart(page, "#s0 .frontier")
    assert frontier["frontier"]["y"] == [row["cost"] for row in plan["frontier"]]
    assert frontier["best"]["x"][0] * unit == pytest.approx(plan["best"]["total_seconds"])
    assert frontier["deadline"]["x"][0] * unit == pytest.approx(30)
    assert chart(page, ".levers")[0]["bar"]["x"] == [n["saving"] for n in plan["sensitivity"]]
    strong = chart(page, ".scaling")[0]["strong (same total data)"]
    assert strong["y"] == [point["speedup"] for point in plan["scaling"]["strong"]]
    assert page.locator("#s1 .timeline").count() == 1

    assert "the <b>sweep" in page.locator("nav a").all_text_contents()
    good = [row for row in sweep["rows"] if row["status"] == "ok"]
    curves, unit = chart(page, "#s2 .time-curves")
    slow = [
        r["total_seconds"] for r in good if r["settings"]["cluster.network.bandwidth"] == "1 MB/s"
    ]
    assert np.multiply(curves["bandwidth=1 MB/s"]["y"], unit) == pytest.approx(slow)
    page.locator("#s2 .rows th", has_text="time").dispatch_event("click")
    assert column(page, "#s2 .rows", "time")[:10] == sorted(row["total_seconds"] for row in good)
    assert sweep["rows"][-1]["reason"] in page.locator("#s2 .rows").text_content()

    cases = json.loads((STORED / "validation-1.json").read_text())["cases"]
    points, unit = chart(page, ".agreement")
    for axis, key in (("x", "measured_seconds"), ("y", "predicted_seconds")):
        assert np.multiply(points["cases"][axis], unit) == pytest.approx([c[key] for c in cases])
    assert column(page, ".cases", "error") == [case["error"] for case in cases]


def test_a_thousand_workers_stay_under_10_mb_with_labels_that_do_not_touch(opened, tmp_path):
    on = cluster(1000, kind="fat-tree", nodes_per_switch=16)
    on["stragglers"] = [{"worker": 777, "slowdown": 2}]
    listed = {"compute": "1 s", "jitter": "10%"}, {"allreduce": "1 kB", "algorithm": "auto"}
    result = simmodel.simulate(steps(on, *listed, iterations=2), explain=True)
    one = simmodel.report(result, out=tmp_path / "one.html").path
    many = simmodel.report(*[result] * 20, out=tmp_path / "many.html").path
    assert one.stat().st_size < many.stat().st_size < 10e6
    page = opened(one)
    labels = page.locator(".timeline .ytick text")
    boxes = labels.evaluate_all("all => all.map(label => label.getBoundingClientRect())")
    tops = np.sort([box["top"] for box in boxes])
    assert np.diff(tops).min() >= boxes[0]["height"] >= 10
    assert "worker 777" in labels.all_text_contents()
    assert len(chart(page, ".network")[0]["nodes"]["x"]) == 63  # one for each leaf switch
    assert page.evaluate("document.body.scrollHeight") < 3000
