"""The ways in which an earlier revision of the decoding rule read files."""

import dataclasses
import functools

from .. import migration


@dataclasses.dataclass(frozen=True)
class Quirks:
    """A stored model keeps the quirks that it was trained with. A new model has none.

    `migration.decoding_quirks` says which revision had which.

    Attributes:
        shrinks_in_floats: 8-bit images are resized in float32, and not by Pillow.
        shows_padding: DICOM's padding value is shown as if it were a pixel.
        one_window_for_all_frames: An enhanced DICOM file's frames share the first one's window.
        identity_rescale_is_deep: A slope of 1 and an intercept of 0 make 8-bit DICOM deep.
        keeps_every_cine_frame: A long DICOM cine loop is not sampled.
        mirrors_unoriented_scans: A NIfTI file without an orientation takes nibabel's default one.
        needs_both_rescale_tags: A slope without an intercept, or the reverse, is ignored.
        darkens_byte_tables: An 8-bit modality table's output is scaled by the stored depth.
        slide_tiles_are_frames: A DICOM whole slide is read as a case of its tiles.
        clips_as_stored: A clip is reduced to 8 bits, and its pixels are taken to be square.
        stains_are_pages: The stains of an OME-TIFF file are the grey images of a case.
        background_by_edges: A mask's background is the usual value of its edges.
        mask_by_index: A mask of a scan's size and spacing is laid over it, wherever it lies.
    """

    shrinks_in_floats: bool = False
    shows_padding: bool = False
    one_window_for_all_frames: bool = False
    identity_rescale_is_deep: bool = False
    keeps_every_cine_frame: bool = False
    mirrors_unoriented_scans: bool = False
    needs_both_rescale_tags: bool = False
    darkens_byte_tables: bool = False
    slide_tiles_are_frames: bool = False
    clips_as_stored: bool = False
    stains_are_pages: bool = False
    background_by_edges: bool = False
    mask_by_index: bool = False


NO_QUIRKS = Quirks()


@functools.cache
def quirks_of(revision: int) -> Quirks:
    return Quirks(**dict.fromkeys(migration.decoding_quirks(revision), True))
