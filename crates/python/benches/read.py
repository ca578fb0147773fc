"""Reads /bench/file from start to end, and prints its length: read.py URI METHOD BYTES."""

import sys

import ndnseal


def main(uri: str, method: str, size: int) -> None:
    total = 0
    with ndnseal.Client("bench.cert", uri).publication("/bench/file").open() as file:
        if method == "readinto":
            buffer = bytearray(size)
            while count := file.readinto(buffer):
                total += count
        else:
            while data := file.read(size):
                total += len(data)
    print(total)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
