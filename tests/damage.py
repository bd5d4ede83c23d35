"""Ways to spoil a model file."""

import io
import json
import struct
import zipfile

import numpy as np

from nanlearn.store.archive import checksum


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, members, *, sign=True, method=zipfile.ZIP_STORED):
    """With valid CRCs and, if `sign`, a valid checksum too, so that the deeper checks are reached."""
    if sign:
        members = {name: content for name, content in members.items() if name != "sha256.txt"}
        members["sha256.txt"] = checksum(members)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def manifest_of(members):
    return json.loads(members["manifest.json"])


def with_manifest(members, manifest):
    return members | {"manifest.json": json.dumps(manifest).encode()}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def inconsistencies(members):
    """(what was done, members) with one field spoilt, for each field of each class in the file."""
    manifest, seen = manifest_of(members), set()
    for entry in manifest["objects"]:
        for field, node in entry["fields"].items():
            place = f"{entry['class']}.{field}"
            if node is None or place in seen:
                continue
            seen.add(place)
            first = node[0] if isinstance(node, list) and node else node
            if isinstance(first, dict) and "array" in first:
                name = f"arrays/{first['array']}.npy"
                for how, array in _spoilt_arrays(np.load(io.BytesIO(members[name]))):
                    yield f"{place}: {how}", members | {name: npy(array)}
            for spoilt in _spoilt_nodes(node):
                entry["fields"][field] = spoilt
                yield f"{place} = {str(spoilt)[:40]}", with_manifest(members, manifest)
            entry["fields"][field] = node


def _spoilt_arrays(array):
    for axis in range(array.ndim):
        yield f"shorter along axis {axis}", array[(slice(None),) * axis + (slice(-1),)]
    yield "one more axis", array[..., None]
    if array.dtype.kind in "iu":
        yield "huge indices", np.full_like(array, min(np.iinfo(array.dtype).max, 10**9))
        yield "negative indices", np.full(array.shape, -(10**9))
        yield "zeros, which may make a loop", np.zeros_like(array)


def _spoilt_nodes(node):
    if isinstance(node, bool):
        return [not node]
    if isinstance(node, int):
        return [-1, node + 1, 10**12]
    if isinstance(node, list) and node:
        return [
            [],
            node[:-1],
            node + node[-1:],
            *([spoilt, *node[1:]] for spoilt in _spoilt_nodes(node[0])[:3]),
        ]
    return ["text"] if isinstance(node, str) else []


def with_declared_size(path, size):
    """Rewrite the last member's unpacked size in the zip's directory."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    path.write_bytes(content)
    return path
