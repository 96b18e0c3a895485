"""From a file's numbers to its curves. Text logs, tables and event files all come through here.

`numbers` holds what a loader extracted. `propose` guesses what each number means and puts the
user's `mapping_rules` on top, and `apply` turns the numbers into DataFrames by that guess.
"""
