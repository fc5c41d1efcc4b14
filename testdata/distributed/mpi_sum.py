"""Prints CONSTANT * (1 + ... + world size), summed over all MPI ranks."""

import sys

from mpi4py import MPI


def main(constant: float) -> None:
    world = MPI.COMM_WORLD
    total = world.allreduce(constant * (world.rank + 1))
    sys.stdout.write(f"rank {world.rank} of {world.size}: result {total:g}\n")


if __name__ == "__main__":
    main(float(sys.argv[1]))
