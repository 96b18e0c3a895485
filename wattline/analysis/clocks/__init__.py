"""Where does each file lie in time? Stamps, time zones and the user's offsets."""
