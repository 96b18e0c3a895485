"""The workspace: the table of runs, with their groups, verdict, plots and curves."""
