"""DICOM: runs, CT series, segmentations and registrations."""
