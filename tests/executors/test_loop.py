import threading

from simmodel.executors.loop import KernelThreads


def test_a_wait_ends_even_if_its_time_is_up_before_it_begins():
    waits = []

    def wait_often():
        waits.extend(list(KernelThreads().finished(1e-9)) for _ in range(200_000))

    (thread := threading.Thread(target=wait_often, daemon=True)).start()
    thread.join(60)
    assert len(waits) == 200_000


def test_every_kernel_is_reported_once_and_in_its_workers_order():
    kernels, ended = KernelThreads(), []
    for number in range(3000):
        kernels.submit(number % 3, number % 3, lambda number=number: number)
    while kernels.running:
        ended += [(owner, value) for owner, value, _, _ in kernels.finished(None)]
    kernels.close()
    assert sorted(ended, key=lambda pair: pair[0]) == sorted((n % 3, n) for n in range(3000))
