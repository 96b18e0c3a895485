from wattline.cli import main

main(prog_name="wattline")
