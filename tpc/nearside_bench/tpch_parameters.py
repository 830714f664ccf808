"""A second set of substitution parameters, within the ranges of the TPC-H specification."""

import re

from .processes import BenchError
from .workloads import Query

# For each query, its validation parameters as they stand in the SQL, and what takes their place.
OTHER = {
    "q1": {"'90'": "'73'"},
    "q2": {"= 15": "= 38", "BRASS": "STEEL", "EUROPE": "ASIA"},
    "q3": {"BUILDING": "MACHINERY", "1995-03-15": "1995-03-24"},
    "q4": {"1993-07-01": "1996-02-01"},
    "q5": {"ASIA": "AMERICA", "1994-01-01": "1996-01-01"},
    "q6": {"1994-01-01": "1997-01-01", "0.05 and 0.07": "0.02 and 0.04", "< 24": "< 25"},
    "q7": {"FRANCE": "JAPAN", "GERMANY": "KENYA"},
    "q8": {"BRAZIL": "INDIA", "AMERICA": "ASIA", "ECONOMY ANODIZED STEEL": "SMALL PLATED COPPER"},
    "q9": {"green": "navy"},
    "q10": {"1993-10-01": "1994-06-01"},
    "q11": {"GERMANY": "PERU"},
    "q12": {"'MAIL'": "'TRUCK'", "'SHIP'": "'FOB'", "1994-01-01": "1996-01-01"},
    "q13": {"special": "pending", "requests": "accounts"},
    "q14": {"1995-09-01": "1997-04-01"},
    "q15": {"1996-01-01": "1994-07-01"},
    "q16": {
        "Brand#45": "Brand#21",
        "MEDIUM POLISHED": "LARGE BRUSHED",
        "49, 14, 23, 45, 19, 3, 36, 9": "7, 12, 50, 28, 31, 2, 44, 17",
    },
    "q17": {"Brand#23": "Brand#52", "MED BOX": "LG CAN"},
    "q18": {"> 300": "> 313"},
    "q19": {
        "Brand#12": "Brand#44",
        "Brand#23": "Brand#15",
        "Brand#34": "Brand#31",
        ">= 1 and l_quantity <= 1 +": ">= 7 and l_quantity <= 7 +",
        ">= 10 and l_quantity <= 10 +": ">= 16 and l_quantity <= 16 +",
        ">= 20 and l_quantity <= 20 +": ">= 27 and l_quantity <= 27 +",
    },
    "q20": {"forest": "linen", "1994-01-01": "1995-01-01", "CANADA": "EGYPT"},
    "q21": {"SAUDI ARABIA": "ROMANIA"},
    "q22": {"'13', '31', '23', '29', '30', '18', '17'": "'10', '14', '21', '25', '26', '33', '34'"},
}


def with_other_parameters(query: Query) -> Query:
    others = OTHER.get(query.name, {})
    if not others or any(text not in query.sql for text in others):
        raise BenchError(f"there are no other parameters for {query.name}")
    pattern = "|".join(map(re.escape, others))
    return Query(query.name, re.sub(pattern, lambda found: others[found[0]], query.sql))
