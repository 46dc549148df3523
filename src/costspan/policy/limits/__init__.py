"""The kinds of limit that a user can state. ``base.py`` has the protocol that they implement."""
