"""`python app.py [FILE...]` serves the dashboard from a clone, as `wattline serve` does."""

import sys

from wattline.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]], prog_name="python app.py")
