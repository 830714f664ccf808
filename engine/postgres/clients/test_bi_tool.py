"""Apache Superset, as it comes from PyPI, in a real Chromium."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from harness import WORK, run, wait_until
from pg_harness import PostgresCase

INSTALL = Path(__file__).parents[3] / ".ci/superset"
CHROMIUM = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Every six hours of the first quarter of 2024, each with the number of its day in the year.
SALES = """SELECT TIMESTAMP '2024-01-01' + value * INTERVAL '6 hours' AS sold_at,
    value // 4 + 1 AS amount FROM range(91 * 4)"""


class Superset(PostgresCase):
    def start_superset(self):
        installed, home = Path(run(INSTALL).strip()), self.home / "superset"
        shutil.copytree(installed / "home", home)
        variables = {"HOME": str(home), "SUPERSET_HOME": str(home), "PYTHONPATH": str(home)}
        command = [installed / "venv/bin/gunicorn", "--bind=127.0.0.1:0", "--threads=4"]
        command += ["--timeout=300", "superset.app:create_app()"]
        log = home / "log"
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=home, env=variables, stdout=file, stderr=file)
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        return wait_until(lambda: re.search(r"Listening at: (\S+)", log.read_text()))[1]

    def open_browser(self, url):
        playwright = self.enterContext(sync_playwright())
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM
        )
        self.addCleanup(browser.close)
        page = browser.new_page(base_url=url, viewport={"width": 1500, "height": 900})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        self.addCleanup(page.screenshot, path=WORK / "superset.png")
        return page

    def post(self, page, path, **body):
        token = page.request.get("/api/v1/security/csrf_token/").json()["result"]
        response = page.request.post(f"/api/v1/{path}/", data=body, headers={"X-CSRFToken": token})
        self.assertTrue(response.ok, response.text())
        return response.json()

    def test_it_lists_the_tables_and_draws_a_chart_with_a_time_filter(self):
        self.write_table("sales", SALES)
        self.start()
        page = self.open_browser(self.start_superset())
        # On a busy machine, the form is there before the page has finished loading.
        page.goto("/login/", wait_until="networkidle")
        page.locator("#username").fill("analyst")
        page.locator("#password").fill("analyst")
        page.locator("[type=submit]").click()
        page.wait_for_url("**/welcome/")

        address = "postgresql://{user}:{password}@{host}:{port}/{dbname}".format(**self.keywords())
        self.post(page, "database", database_name="Lake", sqlalchemy_uri=address)

        page.goto("/dataset/add/")
        for label, choice in [("Select database", "Lake"), ("Select schema", "public")]:
            page.get_by_role("combobox", name=label).click()
            page.locator(".ant-select-item-option", has_text=choice).click()
        page.get_by_role("combobox", name="Select table").click()
        tables = page.locator(".ant-select-dropdown:visible .ant-select-item-option")
        expect(tables).to_have_text(["sales", "t"])
        tables.first.click()
        expect(page.get_by_role("row", name="sold_at")).to_contain_text("TIMESTAMP")
        expect(page.get_by_role("row", name="amount")).to_contain_text("BIGINT")
        with page.expect_response(
            lambda it: it.request.method == "POST" and "dataset" in it.url
        ) as made:
            page.get_by_role("button", name="Create and explore dataset").click()
        dataset = made.value.json()["id"]

        in_february = {
            "expressionType": "SIMPLE",
            "clause": "WHERE",
            "subject": "sold_at",
            "operator": "TEMPORAL_RANGE",
            "comparator": "2024-02-01 : 2024-03-01",
        }
        total = {
            "expressionType": "SIMPLE",
            "aggregate": "SUM",
            "column": {"column_name": "amount"},
            "label": "total",
        }
        chart = {
            "viz_type": "echarts_timeseries_bar",
            "datasource": f"{dataset}__table",
            "x_axis": "sold_at",
            "time_grain_sqla": "P1D",
            "metrics": [total],
            "adhoc_filters": [in_february],
        }
        source = {"datasource_id": dataset, "datasource_type": "table"}
        saved = self.post(
            page,
            "chart",
            slice_name="February",
            params=json.dumps(chart),
            viz_type=chart["viz_type"],
            **source,
        )
        with page.expect_response("**/api/v1/chart/data*") as drawn:
            page.goto(f"/explore/?slice_id={saved['id']}")
        [result] = drawn.value.json()["result"]
        totals = sorted((row["sold_at"], row["total"]) for row in result["data"])
        first_of_february, day = 1706745600000, 86400000
        self.assertEqual(totals, [(first_of_february + n * day, 4 * (32 + n)) for n in range(29)])

        # The bars cover much of the canvas, and the axes alone would not.
        page.wait_for_function("""() => {
            const canvas = document.querySelector('.chart-container canvas');
            if (!canvas?.width) return false;
            const {width, height} = canvas;
            const bytes = canvas.getContext('2d').getImageData(0, 0, width, height).data;
            const opaque = bytes.filter((alpha, at) => at % 4 == 3 && alpha == 255);
            return opaque.length > width * height / 5;
        }""")
