"""Newton's method and the problems it solves. Knows no genome and no file."""
