import numpy as np
import pytest
import SimpleITK
from pydicom import uid

from intraop import InputError
from intraop.io import read
from tests.io.builders import compress, dicom, encoded, images, item, lossless_jpeg, save, stack


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("syntax", ["explicit", "implicit", "RLE", "JPEG-LS", "JPEG 2000", "JPEG"])
def test_lossless_syntaxes_give_the_stored_values(tmp_path, syntax, bits):
    pixels = images(bits=bits)
    dataset = dicom(pixels, bits)
    if syntax == "implicit":
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    elif syntax in ("RLE", "JPEG-LS"):
        dataset.compress(uid.RLELossless if syntax == "RLE" else uid.JPEGLSLossless)
    elif syntax == "JPEG 2000":
        frames = [encoded(image, "JPEG2000", no_jp2=True) for image in pixels]
        compress(dataset, uid.JPEG2000Lossless, frames).BitsStored = dataset.BitsAllocated
    elif syntax == "JPEG":
        compress(dataset, uid.JPEGLosslessSV1, [lossless_jpeg(image, bits) for image in pixels])
    run = read(save(dataset, tmp_path / "IM0001"))
    assert np.array_equal(stack(run), pixels)
    assert np.array_equal(run[-2].image, pixels[1])


@pytest.mark.parametrize("table", [True, False])
@pytest.mark.parametrize("fragments", [1, 3])
def test_baseline_jpeg_in_any_fragments(tmp_path, fragments, table):
    frames = [encoded(image, "JPEG", quality=98) for image in images()]
    dataset = dicom(images())
    compress(dataset, uid.JPEGBaseline8Bit, frames, fragments_per_frame=fragments, has_bot=table)
    assert np.abs(stack(read(save(dataset, tmp_path / "run.dcm"))) - images().astype(int)).max() < 3


def test_a_file_without_a_preamble(tmp_path):
    dataset = dicom(images())
    del dataset.file_meta
    dataset.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    assert np.array_equal(stack(read(tmp_path / "old")), images())


@pytest.mark.parametrize("lossless", [False, True])
def test_monochrome1_is_inverted_once(tmp_path, lossless):
    pixels = images(bits=10)
    dataset = dicom(1023 - pixels, 10, "MONOCHROME1", PresentationLUTShape="INVERSE")
    if lossless:
        compress(dataset, uid.JPEGLosslessSV1, [lossless_jpeg(1023 - p, 10) for p in pixels])
    assert np.array_equal(stack(read(save(dataset, tmp_path / "run.dcm"))), pixels)


def test_the_intensity_sign_makes_a_wire_dark(tmp_path):
    dataset = dicom(255 - images(), PixelIntensityRelationshipSign=-1)
    assert np.array_equal(stack(read(save(dataset, tmp_path / "run.dcm"))), images())


def test_grey_stored_as_colour(tmp_path):
    dataset = dicom(np.repeat(images()[..., None], 3, -1), photometric="RGB")
    assert np.array_equal(stack(read(save(dataset, tmp_path / "run.dcm"))), images())


@pytest.mark.parametrize("shape", [(1024, 1024), (1536, 1536), (300, 500)])
def test_any_size_keeps_its_own_pixels(tmp_path, shape):
    pixels = images(1, *shape)[0]
    run = read(save(dicom(pixels, ImagerPixelSpacing=[0.2, 0.3]), tmp_path / "run.dcm"))
    assert run.size == shape[::-1] and np.array_equal(run[0].image, pixels)
    assert run[0].spacing_mm == (0.3, 0.2)


@pytest.mark.parametrize(
    ("attributes", "spacing", "source"),
    [
        ({}, (0.4, 0.3), "at the detector"),
        ({"PixelSpacing": [0.3, 0.4]}, (0.4, 0.3), "at the detector"),
        ({"PixelSpacing": [0.24, 0.32]}, (0.32, 0.24), "calibrated"),
        ({"EstimatedRadiographicMagnificationFactor": 2}, (0.2, 0.15), "magnification of 2.00"),
        ({"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 500}, (0.2, 0.15), "isoc"),
        ({"ImagerPixelSpacing": None, "PixelSpacing": [0.3, 0.4]}, (0.4, 0.3), "may or may not"),
    ],
)
def test_lengths_state_their_source(tmp_path, attributes, spacing, source):
    dataset = dicom(images(), **{"ImagerPixelSpacing": [0.3, 0.4], **attributes})
    run = read(save(dataset, tmp_path / "run.dcm"))
    assert run[1].spacing_mm == pytest.approx(spacing) and source in run.spacing_source


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"ImagerPixelSpacing": [0.3, 0.4], "EstimatedRadiographicMagnificationFactor": 1.4},
        {"ImagerPixelSpacing": [0.3, 0.4], "PixelSpacing": [0.2, 0.25]},
        {"PixelSpacing": [0.2, 0.25]},
        {"SOPClassUID": uid.EnhancedXAImageStorage, "PixelSpacing": [0.2, 0.25]},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "PixelSpacing": [0.2, 0.25]},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagerPixelSpacing": [0.2, 0.25]},
    ],
)
def test_the_spacing_for_slicer_is_itks(tmp_path, attributes):
    dataset = dicom(images(), FrameTime=40, FrameIncrementPointer=0x00181063, **attributes)
    path = save(dataset, tmp_path / "run.dcm")
    expected = SimpleITK.ReadImage(str(path)).GetSpacing()
    assert read(path).layout.slicer_spacing[:2] == pytest.approx(expected[:2])


def test_nothing_is_guessed_but_options_supply_it(tmp_path):
    path = save(dicom(images(), RecommendedDisplayFrameRate=15), tmp_path / "run.dcm")
    frame = read(path)[2]
    assert (frame.time_s, frame.spacing_mm, frame.field) == (None, None, None)
    frame = read(path, fps=10, spacing_mm=0.25)[2]
    assert (frame.time_s, frame.spacing_mm) == (0.2, (0.25, 0.25))
    with pytest.raises(InputError, match="`fps`"):
        read(path, fps=float("nan"))


def test_a_frame_time_vector_holds_steps(tmp_path):
    dataset = dicom(
        images(), FrameTime=33, FrameTimeVector=[0, 40, 70], FrameIncrementPointer=0x00181065
    )
    assert read(save(dataset, tmp_path / "run.dcm")).times_s == pytest.approx([0, 0.04, 0.11])


def test_enhanced_xa_changes_from_frame_to_frame(tmp_path):
    shutter = item(
        ShutterShape="CIRCULAR", CenterOfCircularShutter=[20, 30], RadiusOfCircularShutter=10
    )
    stamps = ["20240619235959.900", "20240620000000.000", "20240620000000.150"]
    dataset = dicom(
        255 - images(),
        photometric="MONOCHROME1",
        SOPClassUID=uid.EnhancedXAImageStorage,
        SharedFunctionalGroupsSequence=[
            item(
                FramePixelDataPropertiesSequence=[item(ImagerPixelSpacing=[0.4, 0.4])],
                FrameDisplayShutterSequence=[shutter],
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                FrameContentSequence=[item(FrameAcquisitionDateTime=stamp)],
                ProjectionPixelCalibrationSequence=[
                    item(ObjectPixelSpacingInCenterOfBeam=[y, 0.5])
                ],
            )
            for stamp, y in zip(stamps, (0.25, 0.25, 0.125), strict=True)
        ],
    )
    path = save(dataset, tmp_path / "run.dcm")
    run = read(path)
    assert np.array_equal(stack(run), images())
    assert run.times_s == pytest.approx([0, 0.1, 0.25])
    assert [frame.spacing_mm for frame in run] == [(0.5, 0.25), (0.5, 0.25), (0.5, 0.125)]
    assert np.argwhere(run[1].field).mean(axis=0) == pytest.approx([19, 29])
    expected = SimpleITK.ReadImage(str(path)).GetSpacing()
    assert run.layout.slicer_spacing[:2] == pytest.approx(expected[:2])


def test_the_field_is_inside_both_shutter_and_collimator(tmp_path):
    dataset = dicom(
        images(),
        ShutterShape="RECTANGULAR",
        ShutterLeftVerticalEdge=5,
        ShutterRightVerticalEdge=50,
        ShutterUpperHorizontalEdge=3,
        ShutterLowerHorizontalEdge=38,
        CollimatorShape="POLYGONAL",
        VerticesOfThePolygonalCollimator=[1, 1, 1, 56, 30, 56, 30, 1],
    )
    expected = np.zeros((40, 56), bool)
    expected[2:30, 4:50] = True
    assert np.array_equal(read(save(dataset, tmp_path / "run.dcm"))[0].field, expected)


@pytest.mark.parametrize(("right", "spacing"), [(55, (0.2, 0.3)), (110, None)])
def test_an_ultrasound_region_gives_the_scale_if_it_fits(tmp_path, right, spacing):
    region = item(
        RegionSpatialFormat=1,
        RegionDataType=1,
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=0.02,
        PhysicalDeltaY=0.03,
        RegionLocationMaxX1=right,
        RegionLocationMaxY1=39,
    )
    dataset = dicom(images(), Modality="US", SequenceOfUltrasoundRegions=[region])
    assert read(save(dataset, tmp_path / "us.dcm")).spacing_mm == pytest.approx(spacing)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.05, 0.5, 0.99])
def test_a_cut_short_file_is_refused_on_opening(tmp_path, compressed, share):
    dataset = dicom(images())
    if compressed:
        dataset.compress(uid.RLELossless)
    path = save(dataset, tmp_path / "run.dcm")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"run\.dcm.*(cut short|cannot be read)"):
        read(path)


def test_an_icon_is_not_taken_for_the_image(tmp_path):
    dataset = dicom(images(1)[0])
    dataset.IconImageSequence = [item(Rows=40, Columns=56, BitsAllocated=8)]
    dataset.IconImageSequence[0].add(dataset["PixelData"])
    del dataset.PixelData
    with pytest.raises(InputError, match=r"run\.dcm holds no pixel data, only an icon"):
        read(save(dataset, tmp_path / "run.dcm"))


def test_a_folder_of_several_runs_lists_them(tmp_path):
    save(dicom(images(3), SeriesNumber=4), tmp_path / "a" / "1")
    save(dicom(images(5), SeriesNumber=7), tmp_path / "b" / "1")
    with pytest.raises(InputError, match=r"`series`:\n  4: XA, 3 frames.*\n  7: XA, 5 frames"):
        read(tmp_path)
    assert len(read(tmp_path, series="7")) == 5
    assert len(read(tmp_path / "a")) == 3


def test_a_run_stored_as_a_file_a_frame(tmp_path):
    for number, image in enumerate(images(), 1):
        frame = dicom(image, SeriesInstanceUID="1.5", InstanceNumber=number * 5)
        frame.ContentTime = f"101500.{number}"
        save(frame, tmp_path / f"{9 - number}.dcm")
    run = read(tmp_path)
    assert np.array_equal(stack(run), images())
    assert run.times_s == pytest.approx([0, 0.1, 0.2])
