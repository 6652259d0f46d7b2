"""Host tensors: their dtypes, seeded contents and files."""
