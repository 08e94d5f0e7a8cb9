"""Thresholds that a person would write."""

import math
from collections.abc import Iterator


def roundest(low: int | float, high: int | float) -> int | float:
    """Return the roundest `t` with `low <= t < high`. Break a tie with the nearest to the middle.

    Integers give an integer, which may be round in binary (128, 192) or in decimal (100, 5000).
    """
    if low <= 0 < high:
        return type(low)(0)
    middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
    fitting = [(bits, abs(t - middle), t) for bits, t in _round_numbers(middle, low) if low <= t < high]
    return min(fitting)[2] if fitting else low


def digits(number: int | float) -> float:
    """Return the bits that it takes to write the number, in binary or in decimal."""
    return (
        min((bits for bits, each in _round_numbers(number, number) if each == number), default=40)
        if number
        else 0
    )


def _round_numbers(middle: float, like: int | float) -> Iterator[tuple[float, int | float]]:
    """Yield round numbers on both sides of `middle`, each with the bits it takes to write."""
    whole = isinstance(like, int)
    magnitude = math.floor(math.log10(abs(middle)))
    for count in range(1, 13):
        exponent = magnitude + 1 - count
        if whole and exponent < 0:
            break
        for lead in (math.floor(middle / 10**exponent), math.ceil(middle / 10**exponent)):
            bits = 2.1 if count == 1 and abs(lead) in (1, 2, 5, 10) else 3 * count - 0.5
            yield bits, lead * 10**exponent if whole else float(f"{lead}e{exponent}")
    if whole:
        width = int(abs(middle)).bit_length()
        for bits in range(1, min(width, 24) + 1):
            step = 1 << (width - bits)
            yield bits, math.floor(middle / step) * step
            yield bits, math.ceil(middle / step) * step
