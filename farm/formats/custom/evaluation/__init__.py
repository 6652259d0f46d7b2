"""`Model` against `ModelNew`, in three processes that do not trust each other.

reference   a fresh process makes the inputs and the golden outputs, and ends
candidate   another, which never sees those outputs, runs and times the operator
verdict     the executor, which imports none of the operator's code, compares the two
"""
