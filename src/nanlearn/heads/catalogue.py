"""The heads that Auto may try, from the simplest. Of two that predict alike, the blend keeps the earlier."""

from nanlearn.heads.discriminant import DISCRIMINANT
from nanlearn.heads.fourier import FOURIER
from nanlearn.heads.linear import JOINT, LINEAR
from nanlearn.heads.log_link import LOG_LINK
from nanlearn.heads.mixture import MIXTURE
from nanlearn.heads.patterns import PATTERNS
from nanlearn.heads.projection_fit import PROJECTIONS
from nanlearn.heads.trees import TREES

ALL_HEADS = (JOINT, LINEAR, DISCRIMINANT, PATTERNS, MIXTURE, PROJECTIONS, FOURIER, *TREES, LOG_LINK)
