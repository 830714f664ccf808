"""What an operator sees over HTTP."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ENDLESS, PASSWORDS, WORK, ServerCase, run, wait_until

MARKUP = "<script>document.title = 'run'</script><b>bold</b>"
CHROMIUM = (
    "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    " --disable-background-networking --disable-component-update --window-size=1400,800"
)


class Pages(ServerCase):
    def test_only_health_needs_no_sign_in(self):
        self.start()
        self.assertEqual(self.get("/healthz", None), (200, "ok\n"))
        for path in ("/", "/metrics"):
            statuses = [self.get(path, user)[0] for user in (None, "reader", "token")]
            self.assertEqual(statuses, [401, 200, 200])

    def test_users_see_their_own_queries_and_an_administrator_sees_all(self):
        users = self.home / "users.toml"
        users.write_text(users.read_text().replace("write = true", "admin = true"))
        self.start()
        names = {"admin": "admin", "reader": "reader", "token": None}
        for name, user in names.items():
            connection = self.connect(user)
            self.rows(connection, f"SELECT 'finished by {name}'")
            self.assert_fails(connection, f'SELECT "failed by {name}"', "failed by")
        with ThreadPoolExecutor() as pool, self.connect().cursor() as cursor:
            sql = f"{ENDLESS} -- running by reader"
            pool.submit(lambda: (cursor.execute(sql), cursor.fetchall()))
            wait_until(lambda: self.metric("queries_running") == 1)
            seen = {name: set(re.findall(r"\w+ by \w+", self.get("/", name)[1])) for name in names}
            cursor.adbc_cancel()
        own = {name: {f"finished by {name}", f"failed by {name}"} for name in names}
        own["reader"].add("running by reader")
        self.assertEqual(seen, own | {"admin": set().union(*own.values())})

    def test_a_browser_shows_queries_as_text_with_their_bytes(self):
        self.start("--query-timeout", "90")
        connection = self.connect()
        for _ in range(3):
            self.rows(connection, "SELECT max(name) FROM t")
        self.rows(connection, f"SELECT 1 -- {MARKUP}")
        self.assert_fails(connection, f'SELECT "{MARKUP}"', "No field")
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        browser = [*CHROMIUM.split(), *sandbox, f"--user-data-dir={self.home / 'browser'}"]
        url = f"http://reader:{PASSWORDS['reader']}@{self.address}/"
        with ThreadPoolExecutor() as pool, self.connect().cursor() as cursor:
            running = pool.submit(lambda: (cursor.execute(ENDLESS), cursor.fetchall()))
            wait_until(lambda: self.metric("queries_running") == 1)
            screenshot = f"--screenshot={WORK / 'status.png'}"
            page = run(*browser, screenshot, "--dump-dom", url, stderr=subprocess.DEVNULL)
            cursor.adbc_cancel()
            self.assertIsNotNone(running.exception())

        self.assertIn("<title>Nearside</title>", page)
        self.assertNotRegex(page, "<script|<b>")
        self.assertIn("&lt;b&gt;bold", page)
        rows = [re.findall("<div>(.*?)</div>", row, re.S) for row in page.split("<tr>")]
        self.assertIn(["running", ENDLESS], [[row[2], row[-1]] for row in rows if row])
        self.assertIn("t", [row[0] for row in rows if row])
        last, _, first = (row[5:8] for row in rows if row and "max(name)" in row[-1])
        self.assertEqual([size != "0 B" for size in first], [False, False, True])
        self.assertEqual([size != "0 B" for size in last], [True, False, False])
