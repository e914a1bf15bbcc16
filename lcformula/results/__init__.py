"""The numbers of a fit, in the base classes of ``LatentClassResults``."""
