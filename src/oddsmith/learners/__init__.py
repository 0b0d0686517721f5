"""One small protocol (`base`), one file for each library, and the predictors that they leave."""
