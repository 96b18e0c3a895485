"""What is kept only to save time. Any of it may be deleted, and is then made again."""
