"""HTTP routes and access control."""
