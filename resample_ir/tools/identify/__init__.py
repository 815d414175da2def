"""Which resize made this image? Every preset is screened on a few patches, and the best are run in full."""

from resample_ir.tools.identify.candidates import Candidate, Match, verdict
from resample_ir.tools.identify.search import identify

__all__ = ["Candidate", "Match", "identify", "verdict"]
