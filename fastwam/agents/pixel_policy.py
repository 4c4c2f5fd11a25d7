"""Files from SB3's `save` under release 0.1.0 look for the class here."""

from fastwam.policies.pixel_sac import PixelSACPolicy as PixelSACPolicy
