"""The fluent specifications and fits that users call. They only delegate."""
