"""Results for people: terminal tables, figures, pages and traces."""
