"""Keeps the import paths that joblib dumps of release 0.1.0 refer to, when this was a package."""

import sys

from costspan.probability import scaling, trees
from costspan.probability.blend import Blend, Member
from costspan.probability.expansion import Expansion

__all__ = ["Blend", "Expansion", "Member"]

# Python looks for a submodule here once its parent is imported, which is how os.path works.
sys.modules[f"{__name__}.model"] = sys.modules[__name__]
sys.modules[f"{__name__}.scaling"] = scaling
sys.modules[f"{__name__}.trees"] = trees
