"""Calls and returns as fast as it can. Each call has a line of its own, so a mixed-up stack shows."""


def leaf_a():
    pass


def leaf_b():
    pass


def left():
    leaf_a()


def right():
    leaf_b()


def items():
    yield left()
    yield right()


def spin():
    print("{}", flush=True)
    while True:
        left()
        right()
        list(items())


spin()
