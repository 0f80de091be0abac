"""Facts about jobs and nodes, the rules that test them, and the findings that result."""
