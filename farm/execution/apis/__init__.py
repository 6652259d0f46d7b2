"""The functions that a case file may name, and what each of them takes."""
