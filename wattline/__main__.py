from wattline._launcher import main

main()
