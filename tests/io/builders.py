"""Small input files, written without the package's own writers."""

import gzip
import json
import zlib
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

IDENTIFIERS = {
    "PatientName": "Placeholder^Patient",
    "PatientID": "ID-7731-XQ",
    "PatientBirthDate": "19570311",
    "StudyDate": "20240619",
    "AccessionNumber": "ACC-99812",
}


def images(frames=3, rows=40, columns=56, bits=8):
    """Smooth frames that differ from each other and from their own mirror images."""
    t, y, x = np.ogrid[:frames, :rows, :columns]
    values = 0.45 + 0.2 * np.sin(x / 9 + t / 2) + 0.2 * np.cos(y / 7 + 1) + 0.1 * x / columns
    return np.rint(values * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def stack(run):
    return np.array([frame.image for frame in run])


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def dicom(pixels, bits=None, photometric="MONOCHROME2", **attributes):
    dataset = item(
        SOPClassUID=uid.XRayAngiographicImageStorage,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID=uid.generate_uid(),
        Modality="XA",
        **IDENTIFIERS,
    )
    dataset.file_meta = FileMetaDataset()
    bits = bits or 8 * pixels.itemsize
    dataset.set_pixel_data(pixels, photometric, bits, generate_instance_uid=False)
    dataset.update(attributes)
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def compress(dataset, syntax, frames, **options):
    dataset.PixelData = encapsulate(frames, **options)
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def encoded(image, kind, **options):
    stream = BytesIO()
    Image.fromarray(image).save(stream, kind, **options)
    return stream.getvalue()


def lossless_jpeg(image, bits):
    """ITU T.81 annex H with predictor 1, and a five-bit code for each size of difference."""
    values = image.astype(int)
    predicted = np.c_[np.r_[1 << (bits - 1), values[:-1, 0]], values[:, :-1]]
    text = ""
    for difference in (values - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        extra = difference if difference > 0 else difference + (1 << size) - 1
        text += f"{size:05b}" + (f"{extra:0{size}b}" if size else "")
    text += "1" * (-len(text) % 8)
    scan = int(text, 2).to_bytes(len(text) // 8).replace(b"\xff", b"\xff\0")
    size = b"".join(side.to_bytes(2) for side in image.shape)
    return (
        b"\xff\xd8\xff\xc3\0\x0b" + bytes([bits]) + size + b"\x01\x01\x11\0"
        + b"\xff\xc4\0\x24\0" + bytes([0, 0, 0, 0, 17] + [0] * 11) + bytes(range(17))
        + b"\xff\xda\0\x08\x01\x01\0\x01\0\0" + scan + b"\xff\xd9"
    )  # fmt: skip


def pose(turn, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return matrix


def numbers(matrix):
    return " ".join(map(str, np.ravel(matrix).tolist()))


PROBE_FROM_IMAGE = pose((0.1, 1.2, -0.4), (12, -30, 7)) @ np.diag([0.4, 0.3, 0.35, 1])
TRACKER_FROM_REFERENCE = pose((2.0, 0.3, 0.5), (-200, 40, -1500))


def tracker_from_probe(frame):
    return pose((0.3, 0.05 * frame, -1), (-150 + frame, 90, -1400))


def reference_from_image(frame):
    return np.linalg.inv(TRACKER_FROM_REFERENCE) @ tracker_from_probe(frame) @ PROBE_FROM_IMAGE


def tracked(frame):
    return {
        "ProbeToTrackerTransform": numbers(tracker_from_probe(frame)),
        "ProbeToTrackerTransformStatus": "OK",
        "ReferenceToTrackerTransform": numbers(TRACKER_FROM_REFERENCE),
        "ReferenceToTrackerTransformStatus": "OK",
        "StylusToTrackerTransform": numbers(np.eye(4)),
        "StylusToTrackerTransformStatus": "INVALID",
        "Timestamp": 100 + frame / 20,
    }


def calibration(path, **links):
    entries = "".join(
        '<Transform From="{}" To="{}" Matrix="{}"/>'.format(*name.split("_"), numbers(matrix))
        for name, matrix in (links or {"Image_Probe": PROBE_FROM_IMAGE}).items()
    )
    path.write_text(
        f"<PlusConfiguration><CoordinateDefinitions>{entries}</CoordinateDefinitions>"
        "</PlusConfiguration>"
    )
    return path


def sequence(path, pixels, fields=tracked, compressed=False, orientation="MFA", kind="BRIGHTNESS"):
    """A PLUS sequence in the container that the suffix names."""
    count, rows, columns, *colour = pixels.shape
    data, deep = pixels.tobytes(), pixels.itemsize == 2
    entries = [(f"Seq_Frame{n:04d}_{k}", v) for n in range(count) for k, v in fields(n).items()]
    if path.suffix == ".nrrd":
        lines = [
            "NRRD0004",
            f"dimension: {pixels.ndim}",
            f"encoding: {'gz' if compressed else 'raw'}",
            "endian: little",
            f"kinds: {'vector ' * len(colour)}domain domain     list",
            f"sizes: {'3 ' * len(colour)}{columns} {rows}     {count}",
            "space dimension: 2",
            f"type: {'unsigned short' if deep else 'uint8'}",
            f"ultrasound image orientation:={orientation}",
            f"ultrasound image type:={kind}",
            *(f"{key}:={value}" for key, value in entries),
            "",
        ]
        data = gzip.compress(data) if compressed else data
    else:
        data = zlib.compress(data) if compressed else data
        detached = path.with_suffix(".zraw" if compressed else ".raw")
        lines = [
            "ObjectType = Image",
            "NDims = 3",
            f"CompressedData = {compressed}",
            f"DimSize = {columns} {rows} {count}      ",
            "Kinds = domain domain list",
            f"ElementNumberOfChannels = {3 if colour else 1}",
            f"ElementType = {'MET_USHORT' if deep else 'MET_UCHAR'}",
            f"UltrasoundImageOrientation = {orientation}",
            f"UltrasoundImageType = {kind}",
            *(f"{key} = {value}" for key, value in entries),
            f"ElementDataFile = {detached.name if path.suffix == '.mhd' else 'LOCAL'}",
        ]
        if path.suffix == ".mhd":
            detached.write_bytes(data)
            data = b""
    path.write_bytes("\n".join([*lines, ""]).encode() + data)
    return path


CT_GRID = np.array([[0.8, 0, 0, -20], [0, 0.7, 0, 35], [0, 0, 2.5, -110], [0, 0, 0, 1]])


def ct_values(slices=8):
    return np.random.default_rng(1).integers(-1000, 1000, (slices, 10, 14)).astype(np.int16)


def ct_slices(values, grid=CT_GRID, number=2, **attributes):
    series = uid.generate_uid()
    spacing = np.linalg.norm(grid[:3, :2], axis=0)
    common = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": series,
        "SeriesNumber": number,
        "FrameOfReferenceUID": "1.2.3.4",
        "ImageOrientationPatient": (grid[:3, :2] / spacing).T.ravel().round(8).tolist(),
        "PixelSpacing": spacing[::-1].round(8).tolist(),
        "SliceThickness": 5,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        "PatientSex": "O",
        "StudyTime": "101500",
        "StudyID": "1",
    }
    return [
        dicom(
            (plane + 1024).astype(np.uint16),
            ImagePositionPatient=(grid @ (0, 0, k, 1))[:3].round(6).tolist(),
            **{**common, "InstanceNumber": k + 1, **attributes},
        )
        for k, plane in enumerate(values)
    ]


def save_all(datasets, folder):
    """Under names that say nothing of their order."""
    for dataset in datasets:
        save(
            dataset, folder / f"IM{zlib.crc32(dataset.PixelData + dataset.SOPInstanceUID.encode())}"
        )
    return folder


def markups(path, *lists):
    """Each list is a dict of a markup's own keys, with its positions under ``points``."""
    document = {
        "@schema": "https://example.org/markups-schema-v1.0.3.json#",
        "markups": [
            {
                "type": "Curve",
                **{key: value for key, value in each.items() if key != "points"},
                "controlPoints": [{"position": list(map(float, p))} for p in each["points"]],
            }
            for each in lists
        ],
    }
    path.write_text(json.dumps(document, indent=4))
    return path
