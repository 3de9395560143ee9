"""The one Newton solver, and the protocol that its problems follow."""
