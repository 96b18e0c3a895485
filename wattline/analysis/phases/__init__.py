"""When did the run train, and when did it evaluate?"""
