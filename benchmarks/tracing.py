"""Time a plain and a traced run of the shop's orders through six steps, in turns.

python benchmarks/tracing.py [--orders 1000000] [--rounds 5]
"""

import argparse

from measure import HERE, in_turns, run, shop

POLICY = HERE.parent / "policies" / "revenue.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    batch = shop(options.orders)
    taken = in_turns({"plain": run(POLICY, batch), "traced": run(POLICY, batch, "--trace")}, options.rounds)
    for name, measured in taken.items():
        print(f"{name}: {measured}")
    print(f"ratio: {taken['traced'].seconds / taken['plain'].seconds:.2f}")


if __name__ == "__main__":
    main()
