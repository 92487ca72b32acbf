"""Tasks: what sites are given, and how what they learn is judged."""
