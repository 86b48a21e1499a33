"""Photo collections: analyzed files, user corrections, queries and the result cache."""
