"""A stand-in for the program `hicbalance`, which has the test's own process run the command.

A new process would spend most of its time importing Numba and loading kernels.
"""

import os
import sys
from multiprocessing.connection import Client

if __name__ == "__main__":
    with Client(os.environ["TEST_PROCESS_ADDRESS"]) as connection:
        connection.send(sys.argv[1:])
        code, out, err = connection.recv()
    sys.stdout.write(out)
    sys.stderr.write(err)
    sys.exit(code)
