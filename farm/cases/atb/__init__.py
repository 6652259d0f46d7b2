"""The case CSVs of the Ascend Transformer Boost library."""
