"""Works out alignment, phases, energy and findings from the parsed tables."""
