"""Jobs: which cases, on what, judged how."""
