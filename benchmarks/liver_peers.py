"""What a lab would try first: SimpleITK's mutual information, frame by frame."""

from collections.abc import Callable

import cv2
import numpy as np
import SimpleITK as sitk

from intraop.geometry import Array, Frame, Volume
from intraop.geometry.transforms import translation
from intraop.liver.fan import find_fan


def mutual_information(ct: Volume) -> Callable[[Frame, Array], Array]:
    """Gives ``register(frame, start) -> ct_from_reference``, over translations.

    Mattes, 32 bins, every third pixel of the fan, gradient filters off, up to 100 regular steps
    from 4 to 0.05 mm. The slice is a volume one voxel thick.
    """
    moving = _image(ct.array.astype(np.float32), ct.world_from_voxel)

    def register(frame: Frame, start: Array) -> Array:
        pose = start @ frame.reference_from_image
        normal = np.cross(pose[:3, 0], pose[:3, 1])
        pose[:3, 2] = normal / np.linalg.norm(normal)
        fan = cv2.fillConvexPoly(np.zeros(frame.image.shape, np.uint8), find_fan(frame.image), 1)
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricFixedMask(_image(fan[None], pose))
        method.SetMetricSamplingStrategy(method.REGULAR)
        method.SetMetricSamplingPercentage(1 / 3, seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(4.0, 0.05, 100)
        method.SetInitialTransform(sitk.TranslationTransform(3))
        method.SetSmoothingSigmasPerLevel([0])
        try:
            shift = method.Execute(_image(frame.image[None].astype(np.float32), pose), moving)
        except RuntimeError:  # The slice has left the CT.
            return start
        return translation(shift.GetParameters()) @ start

    return register


def _image(array: Array, world_from_voxel: Array) -> sitk.Image:
    image = sitk.GetImageFromArray(array)
    spacing = np.linalg.norm(world_from_voxel[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((world_from_voxel[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(world_from_voxel[:3, 3].tolist())
    return image
