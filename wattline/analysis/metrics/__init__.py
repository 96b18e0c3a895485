"""What did the training log? Its curves, placed in time and joined across resumes."""
