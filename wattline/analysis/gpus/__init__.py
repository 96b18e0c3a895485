"""Which GPUs do the files show, and how much energy did they use between two times?"""
