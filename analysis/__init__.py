"""Pure computation on parsed data: phases, alignment, energy, downsampling, findings."""
