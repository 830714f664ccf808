import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from ..processes import BenchError
from ..tpcds_queries import JAR, fetch_jar


class FetchTest(unittest.TestCase):
    def test_a_missing_or_altered_jar_is_refused(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, MAVEN_REPOSITORY_URL=root.as_uri()))
        with self.assertRaisesRegex(BenchError, "cannot fetch"):
            fetch_jar(root / "downloads")

        (root / JAR).parent.mkdir(parents=True)
        (root / JAR).write_bytes(b"another file")
        with self.assertRaisesRegex(BenchError, "SHA-256"):
            fetch_jar(root / "downloads")
        self.assertFalse((root / "downloads").exists())
