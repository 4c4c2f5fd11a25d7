"""Programs that build a `BehaviourCloning` under release 0.1.0 import its arguments from here."""

from fastwam.policies.codec import Codec as Codec
from fastwam.policies.codec import Samples as Samples
from fastwam.policies.layout import Layout as Layout
