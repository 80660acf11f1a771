"""Stands in for a command: `client.py ADDRESS COMMAND...` has the server run it, and ends alike."""

import marshal
import os
import socket
import sys

address, *command = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(marshal.dumps((command, os.getcwd(), dict(os.environ))))
    status = int(connection.recv(16))
if status < 0:
    os.kill(os.getpid(), -status)
os._exit(status)
