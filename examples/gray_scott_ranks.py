"""Gray-Scott reaction and diffusion, with the rows shared among ranks.

mpirun -n 4 python gray_scott_ranks.py             # the same numbers as on one rank
mpirun -n 4 python gray_scott_ranks.py --plant 1   # every rank blames rank 1
"""

import argparse
import sys

import pellucid as pel
from pellucid import distributed

SIZE = 48
FEED, KILL = 0.055, 0.062


def laplacian(block: pel.Array) -> pel.Array:
    inner = block[1:-1]
    return block[:-2] + block[2:] + pel.roll(inner, 1, axis=1) + pel.roll(inner, -1, axis=1) - 4 * inner


def simulate(steps: int, faulty_rank: int | None) -> pel.Array:
    rows = SIZE // distributed.size()
    # Each block has a halo: one more row above and below, which belongs to a neighbour.
    y = pel.arange(-1, rows + 1)[:, None] + distributed.rank() * rows
    seed = ((abs(y - SIZE // 2) < 5) & (abs(pel.arange(SIZE) - SIZE // 3) < 4)).astype("float32")
    u, v = 1 - 0.5 * seed, 0.25 * seed
    for step in range(steps):
        if step == 3 and distributed.rank() == faulty_rank:
            v[2, 5] = pel.sqrt(v[2, 5] - 1)
        distributed.exchange_halos(u)
        distributed.exchange_halos(v)
        reaction = u[1:-1] * v[1:-1] * v[1:-1]
        du = 0.16 * laplacian(u) - reaction + FEED * (1 - u[1:-1])
        dv = 0.08 * laplacian(v) + reaction - (FEED + KILL) * v[1:-1]
        u[1:-1] += du
        v[1:-1] += dv
    return distributed.all_gather(v[1:-1]).reshape(SIZE, SIZE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--plant", type=int, metavar="RANK", help="take the root of a negative number there")
    parser.add_argument("--output", metavar="FILE.npy")
    options = parser.parse_args()
    if SIZE % distributed.size():
        parser.error(f"the number of ranks must divide {SIZE}")
    pel.debug.nan_check = True
    try:
        field = simulate(options.steps, options.plant)
        total = float(field.sum())
    except pel.Fault as fault:
        sys.stdout.write(f"[rank {distributed.rank()}] {fault}\n")
        return 1
    if distributed.rank() == 0:
        print(f"total of v after {options.steps} steps: {total:.6f}")
        if options.output:
            pel.save(options.output, field)
    return 0


if __name__ == "__main__":
    sys.exit(main())
