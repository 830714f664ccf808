"""Runs `JdbcCheck.java` with the real JDBC driver."""

import os
from pathlib import Path

from harness import EVERY_TYPE, JAVA, PASSWORDS, ServerCase, check_tpch, run, tpch

CHECK = Path(__file__).with_name("JdbcCheck.java")


class Jdbc(ServerCase):
    def check(self, tls):
        tables, queries = tpch()
        self.start("--data", f"tpch={tables}", tls=tls)
        trust = f"tlsRootCerts={self.certificate}" if tls else "useEncryption=false"
        url = f"jdbc:arrow-flight-sql://{self.address}/?{trust}"
        (self.home / "password").write_text(PASSWORDS["admin"])
        (self.home / "types.sql").write_text(EVERY_TYPE)
        run(*JAVA, "-cp", os.environ["NEARSIDE_JDBC_DRIVER"], CHECK, url, self.home, queries)
        for number in range(1, 23):
            check_tpch(number, self.home / f"q{number}.csv")

    def test_plain(self):
        self.check(tls=False)

    def test_tls(self):
        self.check(tls=True)
