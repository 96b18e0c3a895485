"""What a server stores besides runs: its token, share links and the price of energy."""
