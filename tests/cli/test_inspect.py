import json

import numpy as np

from intraop import Volume
from intraop.io import write_volume
from tests.io import builders
from tests.io.builders import CT_GRID, IDENTIFIERS, ct_slices, ct_values, dicom, images, save


def test_a_folder_of_everything(intraop, tmp_path):
    run = dicom(images(), FrameTime=40, ImagerPixelSpacing=[0.3, 0.3], SeriesNumber=1)
    path = save(run, tmp_path / "xa" / "IM1")
    (tmp_path / "xa" / "IM2").write_bytes(path.read_bytes()[:-99])
    builders.save_all(ct_slices(ct_values()), tmp_path / "ct")
    builders.save_all(ct_slices(ct_values(), number=3)[:6:2], tmp_path / "ct")
    builders.sequence(tmp_path / "sweep.igs.mha", images())
    xml = builders.calibration(tmp_path / "config.xml")
    write_volume(tmp_path / "mask.nrrd", Volume(np.ones((10, 10, 10), bool), CT_GRID))
    (tmp_path / "notes.txt").write_text("Scanned on Monday")

    ran = intraop("inspect", tmp_path)
    assert ran.status == 0
    for expected in (
        "25 fps",
        "0.3×0.3 mm, from ImagerPixelSpacing, at the detector",
        "IM2 is cut short",
        "14×10×8 of 0.8×0.7×2.5 mm",
        "14×10×3 of 0.8×0.7×5 mm",
        "0.4×0.3 mm a pixel",
        "1.4 ml",
        "calibration (ImageToProbe) is missing",
    ):
        assert expected in ran.out
    assert "notes.txt" not in ran.out
    assert not any(value in ran.out for value in IDENTIFIERS.values())

    ran = intraop("inspect", tmp_path / "sweep.igs.mha", "--calibration", xml, "--json")
    facts = json.loads(ran.out)["facts"]
    assert facts["chain"] == "Image > Probe > Tracker > Reference"
    assert (facts["poses"], facts["StylusToTracker"]) == ("3 valid, 0 invalid", "valid in 0 frames")


def test_a_file_that_cannot_serve_is_bad_input(intraop, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x07" * 300)
    for name, cause in (("a.bin", "no format that intraop reads"), ("b", "does not exist")):
        ran = intraop("inspect", tmp_path / name)
        assert ran.status == 2 and name in ran.err and cause in ran.err
