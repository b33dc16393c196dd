"""scenes.py NAME: runs the function of that name, which ends up in spin()."""

import os
import sys
import time


def spin(seconds=0.25):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(20000): pass  # the hot line  # fmt: skip  # noqa: E701


class Shop:
    def __init__(self, ready=True):
        if not ready:
            self.serve()  # in __init__

    def serve(self):
        Shop.open()  # in serve

    @classmethod
    def open(cls):
        cls().in_cell(1)  # in open

    def in_cell(self, other):
        self.keep = lambda: (other, self)
        free(self)  # in in_cell


def free(shop):
    spin()  # in free


def methods():
    for ready in [True] * 200 + [False]:  # so that the call is specialised
        Shop(ready)  # in methods


def methods_in_two_threads():
    import _thread

    methods()
    _thread.start_new_thread(lambda: [methods() for _ in range(1000)], ())
    while True:
        methods()


def alternate(depth=100):
    import extension

    return extension.call_back(lambda: alternate(depth - 1)) if depth else spin()


def released():
    import extension

    extension.spin_without_gil(400)


def hashing():
    import hashlib

    for _ in range(30):
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", 50000)


def multiplying():
    import numpy

    for _ in range(40):
        numpy.sort(numpy.random.rand(200000))


def threads():
    import threading

    def named(name):
        exec(f"def {name}(): spin(0.3)", globals())
        return globals()[name]

    for target in [named(f"thread_{i}") for i in range(4)] + [released]:
        threading.Thread(target=target).start()


def crowd():
    import threading

    for _ in range(500):
        threading.Thread(target=time.sleep, args=[100], daemon=True).start()
    spin()


def inner_generator():
    yield spin()


def outer_generator():
    yield from inner_generator()


def generators():
    list(outer_generator())


async def inner_task():
    spin()


async def outer_task():
    await inner_task()


def tasks():
    import asyncio

    asyncio.run(outer_task())


def in_greenlet(other):
    for _ in range(25):
        spin(0.01)
        other.switch()


def greenlets():
    import greenlet

    child = greenlet.greenlet(in_greenlet)
    while not child.dead:
        child.switch(greenlet.getcurrent())
        spin(0.005)


def recurse(depth):
    return recurse(depth - 1) if depth else spin()


def deep():
    recurse(900)


def too_deep():
    sys.setrecursionlimit(10000)
    recurse(3000)


def texts():
    class Text(str):
        """Its instances are not compact."""

    path = "/srv/\U0001f600/\udcff.py"
    for name in "café", "привет", "函数", "\U00020000":
        exec(compile(f"def {name}(): spin(0.06)\n{name}()", path, "exec"))
    if sys.version_info >= (3, 8):
        free.__code__ = free.__code__.replace(co_filename=Text("/не компакт.py"))
        free(None)


def reused_addresses():
    """Each function is freed before the next is made. Its marker says which it should be."""
    import gc

    markers = {}
    exec("\n".join(f"def marker_{i}(): spin(0.003)" for i in range(200)), globals(), markers)
    for i in range(200):
        scope = {}
        long = "with_a_long_name_that_differs_only_at_its_end"
        exec(compile(f"def {long}_{i:03}(f): f()", f"/{long}/{i:03}.py", "exec"), scope)
        scope[f"{long}_{i:03}"](markers[f"marker_{i}"])
        del scope
        gc.collect()


def worker():
    spin(0.15)


def forks():
    import multiprocessing

    for method in "fork", "spawn":
        process = multiprocessing.get_context(method).Process(target=worker)
        process.start()
        process.join()


def daemon():
    if not os.fork():
        time.sleep(5)
        spin()


def script():
    spin(0.2 - time.process_time())


def forever():
    spin(1e9)


def application(environment, start_response):
    spin(0.01)
    start_response("200 OK", [])
    return [b"ok"]


if __name__ == "__main__":
    globals()[sys.argv[1]]()  # in module
