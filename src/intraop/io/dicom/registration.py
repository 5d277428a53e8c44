"""Writes a registration as a DICOM Spatial Registration object."""

from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import DSfloat

from intraop import __version__
from intraop.geometry import Array
from intraop.geometry.transforms import LPS_FROM_RAS
from intraop.io.dicom.file import reading_dicom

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


def write_spatial_registration(path: Path, ct: list[Dataset], ct_from_reference: Array) -> None:
    """Write an object that a PACS files with the CT whose headers are ``ct``.

    It holds that patient's name, id and dates. Its own frame of reference is the tracker's, as
    Slicer stores it (turned to LPS).
    """
    with reading_dicom(path, "the CT's registration"):
        encoded = BytesIO()
        _document(ct, ct_from_reference).save_as(encoded, enforce_file_format=True)
    path.write_bytes(encoded.getvalue())


def _document(ct: list[Dataset], ct_from_reference: Array) -> Dataset:
    source = ct[0]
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
        ContentDate=source.get("StudyDate") or "19000101",
        ContentTime="000000",
        Manufacturer="intraop",
        SoftwareVersions=__version__,
        **{keyword: str(source.get(keyword) or "") for keyword in _IDENTITY},
    )
    moving = _registration(
        source.FrameOfReferenceUID, LPS_FROM_RAS @ np.linalg.inv(ct_from_reference)
    )
    images = [
        _item(ReferencedSOPClassUID=each.SOPClassUID, ReferencedSOPInstanceUID=each.SOPInstanceUID)
        for each in ct
    ]
    moving.ReferencedImageSequence = images
    document.ReferencedSeriesSequence = [
        _item(SeriesInstanceUID=source.SeriesInstanceUID, ReferencedInstanceSequence=images)
    ]
    if issuer := source.get("IssuerOfPatientID"):
        document.IssuerOfPatientID = issuer
    document.RegistrationSequence = [_registration(document.FrameOfReferenceUID, np.eye(4)), moving]
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return document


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
