"""What training does for each kind of input."""

from typing import NamedTuple

from ..inputs import kind_in
from ..inputs.stores import Images
from .augment import Augmentation, CaseAugmentation, VolumeAugmentation


class KindTraining(NamedTuple):
    """The steps of a recipe that apply to one kind of input.

    Attributes:
        augmentation: How a batch is changed.
        site_changes: Whether other stains and scanners are imitated, which is done on pictures.
        mixup: Whether rows are blended unasked. The images of two cases make no pairs.
        mirror_views: Whether the saved model may average over mirrors.
        framing: Whether the saved model may trim a frame or crop the centre.
        linear_heads: Whether heads on fixed features of the image may join the network.
        fusing: Whether a small network's step gains from being compiled whole.
    """

    augmentation: type[Augmentation]
    site_changes: bool = False
    mixup: bool = False
    mirror_views: bool = False
    framing: bool = False
    linear_heads: bool = False
    fusing: bool = False


TRAINING = {
    "image": KindTraining(
        Augmentation,
        site_changes=True,
        mixup=True,
        mirror_views=True,
        framing=True,
        linear_heads=True,
        fusing=True,
    ),
    "case": KindTraining(CaseAugmentation, site_changes=True),
    "volume": KindTraining(VolumeAugmentation, mixup=True, mirror_views=True),
}


def training_of(images: Images) -> KindTraining:
    return TRAINING[kind_in(images).name]
