"""Questions asked of fitted models and their outputs."""
