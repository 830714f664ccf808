import unittest

from ..results import CaseResult, Series


class RatioTest(unittest.TestCase):
    def test_only_what_both_finished_is_compared(self) -> None:
        times = {"q1": {"seconds": 1.0}, "q2": {"seconds": 3.0}, "q3": {"seconds": 50.0}}
        ours = Series("ours", "1", times, total={"seconds": 54})
        peer = Series("peer", "1", {"q1": {"seconds": 6.0}, "q2": {"seconds": 2.0}})
        case = CaseResult("warm", "", [ours, peer])
        case.add_ratio("seconds", "ours", "peer")
        case.add_worst_ratio("ours", "peer")
        expected = {
            "seconds, ours / peer, only the 2 queries that both finished": 0.5,
            "worst query, ours / peer (q2)": 1.5,
        }
        self.assertEqual(case.figures, expected)
