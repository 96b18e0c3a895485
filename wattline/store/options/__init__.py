"""How is a file to be read? The answers from options, a wattline.yaml and remembered formats."""
