"""The thing under test: what gives a case its kernel."""
