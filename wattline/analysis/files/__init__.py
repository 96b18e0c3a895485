"""What does one file hold? Its parsed tables, kept in columns that grow with it."""
