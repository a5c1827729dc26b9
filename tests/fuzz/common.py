"""What the fuzzers share: random numbers as text, mutations, and the loop over the rounds."""

import math
import random
import sys
from decimal import Decimal, localcontext

from streamscale.native import startup

# A kernel that declined everything would never be wrong, so these shares must be accepted.
LEAST_ACCEPTED = {"generated": 0.7, "mutated": 0.04}


def digits(chance, most):
    return "".join(chance.choices("0123456789", k=chance.randint(1, most)))


def number(chance):
    """Return a number that is valid in both CSV and JSON."""
    x = chance.gauss(0, 1) * 10.0 ** chance.randint(-300, 300)
    match chance.randrange(7):
        case 0:
            return repr(x)
        case 1:
            return f"{x:.{chance.randint(0, 25)}{chance.choice('eE')}}"
        case 2:
            return str(int(digits(chance, 22)) * chance.choice([1, -1]))
        case 3:
            return f"{int(digits(chance, 20))}.{digits(chance, 24)}"
        case 4:  # Rounding is hardest halfway between two floats.
            with localcontext(prec=chance.randint(16, 19)):
                return str((Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2)
    return f"{chance.gauss(0, 1) * 10 ** chance.randint(0, 9):.{chance.randint(0, 9)}f}"


def mutated(chance, text, pieces):
    """Return the text cut short, or with some bytes deleted, replaced or inserted."""
    if chance.random() < 0.2:
        return text[: chance.randint(0, len(text))]
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(text))
        piece = chance.choice([b"", chance.randbytes(1), *chance.choices(pieces, k=3)])
        text = text[:at] + piece + text[at + chance.randint(0, 2) :]
    return text


def run(generate, mutate, check):
    """Check as many cases as the command line asks for, each as generated and then mutated."""
    startup.always_compile()
    rounds, seed = map(int, sys.argv[1:])
    accepted = dict.fromkeys(LEAST_ACCEPTED, 0)
    for index in range(rounds):
        chance = random.Random(f"{seed} {index}")
        generated = generate(chance)
        for kind, case in ("generated", generated), ("mutated", mutate(chance, generated)):
            try:
                accepted[kind] += check(case)
            except Exception as error:
                error.add_note(f"Seed {seed}, round {index}: {case!r}")
                raise
    print(f"Accepted in {rounds} rounds: {accepted}")
    for kind, share in LEAST_ACCEPTED.items():
        assert accepted[kind] >= share * rounds, f"only {accepted[kind]} {kind} cases were accepted"
