collect_ignore = ["cheats"]  # Its test_cases.py is an operator's, and holds no tests.
