"""Times Gloo's float32 all-reduce, which works only in place.

    torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 gloo_allreduce.py BYTES:CALLS...

Prints the median microseconds for each argument, as a JSON list.
"""

import json
import statistics
import sys
import time

import torch
import torch.distributed as dist


def median_microseconds(size: int, calls: int) -> float:
    values = torch.zeros(size // 4)
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        dist.all_reduce(values)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    medians = [median_microseconds(*map(int, argument.split(":"))) for argument in sys.argv[1:]]
    if dist.get_rank() == 0:
        print(json.dumps(medians))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
