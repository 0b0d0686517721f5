"""`compare`: classic models, searches and recipes on shared folds."""
