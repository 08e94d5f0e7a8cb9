"""The margin within which two times are a tie."""

# Without repeats, a difference under this fraction cannot be told from noise.
TIE = 0.03
