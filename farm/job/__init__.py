"""Jobs say which cases run, where they run, and how they are judged."""
