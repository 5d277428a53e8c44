"""Writes a registration as a DICOM Spatial Registration object."""

from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import DSfloat

from intraop import __version__
from intraop.geometry import Array
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io.dicom.index import Series

_IDENTITY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)


def write_spatial_registration(
    path: Path, ct: Series, ct_from_reference: Array, identity: bool
) -> None:
    """The object's own frame of reference is the tracker's, as Slicer stores it (turned to LPS).

    It holds the CT's study and frame-of-reference UIDs. With ``identity`` it also gets the
    patient and study attributes, and the links to the CT's images, that a PACS files it by.
    """
    source = ct.first.header
    document = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.SpatialRegistrationStorage,
        SOPInstanceUID=uid.generate_uid(None),
        StudyInstanceUID=source.StudyInstanceUID,
        SeriesInstanceUID=uid.generate_uid(None),
        FrameOfReferenceUID=uid.generate_uid(None),
        PositionReferenceIndicator="",
        Modality="REG",
        SeriesNumber=900,
        InstanceNumber=1,
        Laterality="",
        SeriesDescription="CT to tracked ultrasound",
        ContentLabel="CT_TO_REFERENCE",
        ContentDescription="Research use only",
        ContentCreatorName="",
        # These must have a value, and today's date would be that of the procedure.
        ContentDate=(identity and source.get("StudyDate")) or "19000101",
        ContentTime="000000",
        Manufacturer="intraop",
        SoftwareVersions=__version__,
        **{keyword: str(source.get(keyword) or "") if identity else "" for keyword in _IDENTITY},
    )
    moving = _registration(
        source.FrameOfReferenceUID, LPS_FROM_RAS @ np.linalg.inv(ct_from_reference)
    )
    if identity:
        images = [
            _item(
                ReferencedSOPClassUID=file.header.SOPClassUID,
                ReferencedSOPInstanceUID=file.header.SOPInstanceUID,
            )
            for file, frame in ct.slices
            if frame == 0
        ]
        moving.ReferencedImageSequence = images
        document.ReferencedSeriesSequence = [
            _item(SeriesInstanceUID=source.SeriesInstanceUID, ReferencedInstanceSequence=images)
        ]
    document.RegistrationSequence = [_registration(document.FrameOfReferenceUID, np.eye(4)), moving]
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    document.save_as(path, enforce_file_format=True)


def _registration(frame_of_reference: str, own_from_frame: Array) -> Dataset:
    matrix = _item(
        FrameOfReferenceTransformationMatrixType="RIGID",
        FrameOfReferenceTransformationMatrix=[
            DSfloat(round(value, 10) + 0.0, auto_format=True) for value in own_from_frame.ravel()
        ],
    )
    return _item(
        FrameOfReferenceUID=frame_of_reference,
        MatrixRegistrationSequence=[
            _item(MatrixSequence=[matrix], RegistrationTypeCodeSequence=[])
        ],
    )


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    item.update(attributes)  # type: ignore[arg-type]
    return item
