"""`model="auto"`: the ensemble of the default model and a linear probe on a pretrained one."""

import contextlib
import dataclasses

from ..data.dataset import Split
from ..data.signature import Signature
from ..decoding.rule import Area
from ..errors import InputError
from ..files import PathLike
from ..inputs import InputKind
from ..inputs.stores import for_random_access
from ..models.registry import create_model, model_spec
from ..training.result import UNTRACKED, FitResult, Tracking
from .ensemble import Ensemble, HalvedNetwork
from .learner import Learner
from .linear import LinearProbe

SIDE = 224
"""Files are read at about this side, which the default model halves."""

PROBE_SIDE = 160
"""ConvNeXt takes most of the time, and half as long at this side as at its own 224 px."""

PROBE, SMALLER_PROBE = "convnext-layers", "dinov2-layers"


def probe_for(weights: PathLike | None) -> str:
    """Name the probe that these weights are for. If they cannot be had, say how to get them."""
    if weights:
        with contextlib.suppress(InputError):
            create_model(SMALLER_PROBE, (SIDE, SIDE, 3), 2, weights, blocks=[1])
            return SMALLER_PROBE
    create_model(PROBE, (SIDE, SIDE, 3), 2, weights or "pretrained", blocks=[1])
    return PROBE


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Auto(Learner):
    """Averages the two models, which make different mistakes. It does not choose between them.

    With few images, a comparison in folds is too noisy to beat the average. Any `weights` are a
    local copy of the linear probe's.
    """

    probe: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "probe", self.probe or probe_for(self.weights))

    @property
    def name(self) -> str:
        return "auto"

    def image_size(self) -> Area:
        return Area(SIDE)

    def check(self, kind: InputKind) -> None:
        kind.require(("image", "case"), "auto", "Its probe sees flat images. Leave it out.")

    def ensemble(self) -> Ensemble:
        options = {"resize": PROBE_SIDE} if model_spec(self.probe).accepts("resize") else {}
        pretrained = self.shared(weights=self.weights or "pretrained", options=options)
        members = {
            self.probe: LinearProbe(model=self.probe, **pretrained),
            self.spec.name: HalvedNetwork(**self.shared(weights=None)),
        }
        return Ensemble(members=members, **self.shared())

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        ensemble = self.ensemble()
        split = dataclasses.replace(split, images=for_random_access(split.images))
        fits = ensemble.fit_members(split, signature, tracking)
        options = fits[self.spec.name].signature.options
        signature = signature.replace(model=self.name, options=options, selected="ensemble")
        joined = ensemble.joined(list(fits.values()), split, signature)
        return dataclasses.replace(joined, features=fits[self.probe].features)
