"""Writes HDF5 files into the working directory, with the layouts that other programs use."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

MATRIX = np.array([[1.0, 2], [3, 4]])


def write_types() -> None:
    def make_compound(
        real: str, imag: str, dtype: str, offsets: list[int], size: int
    ) -> np.ndarray:
        layout: Any = {
            "names": [real, imag],
            "formats": [dtype] * 2,
            "offsets": offsets,
            "itemsize": size,
        }
        return np.array([(1, 2)], layout)

    with h5py.File("types.h5", "w") as f:
        f["complex/h5py"] = np.array([1 + 2j])
        f["complex/long"] = make_compound("real", "imag", "<f4", [0, 4], 8)
        f["complex/capitals"] = make_compound("Re", "IM", "<f8", [0, 8], 16)
        f["complex/swapped"] = np.array([(2, 1)], [("i", "f8"), ("r", "f8")])
        f["complex/padded"] = make_compound("r", "i", "<f4", [4, 16], 32)
        f["complex/big-endian"] = make_compound("r", "i", ">f8", [0, 8], 16)
        f["complex/half"] = make_compound("r", "i", "<f2", [0, 2], 4)
        for dtype in ["?", "i1", ">i2", "u4", ">u8", "f2", ">f4", ">f8", "g"]:
            f[f"real/{dtype}"] = np.array([1, 0, 1]).astype(dtype)
        space = h5py.h5s.create_simple((3,))
        bits = h5py.h5d.create(f["real"].id, b"bitfield", h5py.h5t.STD_B8LE, space)
        bits.write(space, space, np.array([1, 0, 1], "u1"), h5py.h5t.STD_B8LE)
        f["halves"] = np.arange(0x7C00, dtype="u2").view("f2")
        f["text"] = "words"
        f["record"] = np.zeros(1, [("x", "f8"), ("y", "f8")])
        f["null"] = h5py.Empty("f8")


def write_layouts() -> None:
    values = np.arange(300.0 * 70).reshape(300, 70) % 97
    with h5py.File("layouts.h5", "w", userblock_size=1024) as f:
        f["contiguous"] = values
        f.create_dataset("chunked", data=values, chunks=(32, 32))
        f.create_dataset("gzip", data=values, compression="gzip", shuffle=True, fletcher32=True)
        f.create_dataset("lzf", data=values, compression="lzf")
        f["contiguous"].attrs["order"] = np.bytes_("an attribute of another program; " * 99)
        f["soft"] = h5py.SoftLink("/gzip")
        f["large"] = np.tile(values, (1, 100))
    with h5py.File("links.h5", "w", libver="latest") as f:
        f["external"] = h5py.ExternalLink("layouts.h5", "/chunked")


def write_julia() -> None:
    with h5py.File("julia.h5", "w") as f:
        f["A"], f["v"] = MATRIX.T, [1.0, 0]


def write_matlab() -> None:
    with h5py.File("matlab.mat", "w", userblock_size=512) as f:
        f["A"], f["v"], f["s"] = MATRIX.T, [[1.0, 0]], [[2.0]]
        f["empty"] = np.array([0, 3], "u8")
        f["empty"].attrs["MATLAB_empty"] = np.uint8(1)
        for dataset in f.values():
            dataset.attrs["MATLAB_class"] = np.bytes_("double")
        f["word"] = np.array([[104], [105]], "u2")
        f["word"].attrs["MATLAB_class"] = np.bytes_("char")
    with open("matlab.mat", "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file, Platform: GLNXA64")


def write_octave() -> None:
    variables = {"A": MATRIX.T, "v": [[1.0, 0]], "s": 2.0, "empty": np.array([0, 3])}
    variables["range"] = np.array(
        (0, 0.3, 0.1), [(f, "f8") for f in ("base", "limit", "increment")]
    )
    with h5py.File("octave.h5", "w") as f:
        for name, value in variables.items():
            group = f.create_group(name)
            group.attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
            group["type"], group["value"] = np.bytes_("matrix"), value
        f["empty"].attrs["OCTAVE_EMPTY_MATRIX"] = np.uint8(1)
        f["range/value"].attrs["OCTAVE_RANGE_NELEM"] = 4


def write_netcdf() -> None:
    with h5py.File("netcdf.nc", "w") as f:
        f["packed"], f["x"] = np.array([2, 4], "i2"), np.zeros(2, ">f4")
        f["masked"], f["unwritten"] = [1, -99.9, -99.9], np.array([9.96921e36], "f4")
        f["masked"].attrs["_FillValue"] = [-99.9]
        f["packed"].attrs["scale_factor"] = [0.5]
        f["x"].make_scale("This is a netCDF dimension but not a netCDF variable.         2")
        f["unwritten"].dims[0].attach_scale(f["x"])


def write_native_complex() -> None:
    """Older libraries cannot write HDF5 2's complex type, so this patches a datatype message."""
    with h5py.File("native.h5", "w", libver="earliest") as f:
        f["z"] = np.array([1 + 2j])
    image = Path("native.h5").read_bytes()
    start = image.index(bytes([0x16, 2, 0, 0, 16, 0, 0, 0]))
    double = image.index(bytes([0x11, 0x20, 0x3F]), start)
    message = bytes([0x5B, 1, 0, 0, 16, 0, 0, 0]) + image[double : double + 20]
    Path("native.h5").write_bytes(image[:start] + message + image[start + len(message) :])


write_types()
write_layouts()
write_julia()
write_matlab()
write_octave()
write_netcdf()
write_native_complex()
