"""Writers of the files that users bring, for the tests of the built program."""

import csv
import gzip
import io
import json
import os
import struct
import zipfile
import zlib
from pathlib import Path

from program import run

MNIST = Path(__file__).parent.parent / "data" / "mnist"
HAS_NPZ = os.environ.get("NNLADDER_NPZ") == "true"
HAS_BMP = os.environ.get("NNLADDER_BMP") == "true"


def digits(prefix, count):
    with gzip.open(MNIST / f"{prefix}-images-idx3-ubyte.gz") as file:
        pixels = file.read(16 + 784 * count)[16:]
    labels = gzip.decompress((MNIST / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8 : 8 + count]
    return [(label, pixels[784 * i : 784 * (i + 1)]) for i, label in enumerate(labels)]


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def png(rows, width, colour_type=0, depth=8, height=None):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height or len(rows), depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def npz(path, **arrays):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for key, (dtype, shape, values, *fortran) in arrays.items():
            header = repr({"descr": dtype, "fortran_order": bool(fortran), "shape": shape}).encode()
            with archive.open(key + ".npy", "w", force_zip64=True) as entry:
                entry.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values)
    return path


def safetensors(path, tensors):
    header, data = {}, b""
    for key, (shape, values) in tensors.items():
        header[key] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    return write(path, struct.pack("<Q", len(text)) + text + data)


def predictions(*arguments):
    done = run("predict", *arguments)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def table(path, header, rows):
    return write(path, "".join(",".join(map(str, row)) + "\n" for row in [header] * bool(header) + list(rows)))


def clusters(rng, count):
    """Rows of two measurements and a class."""
    return [[round(rng.gauss(4 * (i % 3 == c), 1), 3) for c in range(2)] + ["abc"[i % 3]] for i in range(count)]


def lines_of(image):
    return [image[28 * y : 28 * y + 28] for y in range(28)]
