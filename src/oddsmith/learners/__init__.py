"""One small protocol (`base`), one file for each library, and the predictors that they leave.

Only fitting imports a library. Predictors are plain arrays, so scoring starts at once.
"""
